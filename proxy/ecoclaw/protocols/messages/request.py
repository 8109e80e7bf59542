"""Parses Messages requests into transcript items, and writes our prompt in that form."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from ecoclaw.protocols import compaction, content, framing, markers, searches, tools
from ecoclaw.protocols.base import OURS, Answer, Prompt, PromptMessage, Request
from ecoclaw.protocols.messages import loading
from ecoclaw.protocols.messages.breakpoints import add_breakpoints
from ecoclaw.protocols.messages.reply import MessagesReply
from ecoclaw.wire.bodies import Bodies
from ecoclaw.wire.rawjson import (
    Span,
    array,
    compact,
    dumps,
    fields,
    is_object,
    loads,
    member,
    object_of,
    with_fields,
)
from ecoclaw_policies.history.item import FROM_MODEL, Item, Kind

_KINDS = {"user": Kind.USER, "assistant": Kind.PROSE}
_BILLING = re.compile(r"x-anthropic-billing-header:[^\n]*\s*")  # which never reaches the model
_NO_THREADS = dumps(
    {
        "type": "error",
        "error": {
            "type": "invalid_request_error",
            "message": "ecoclaw: threads are not served. Send the whole conversation without"
            " `thread`, or bypass the proxy with the header x-ecoclaw-bypass: 1",
            "details": {"error_code": "thread_unsupported_request"},
        },
    }
)
_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}


class Messages:
    name = "messages"

    def read(self, body: bytes, bodies: Bodies) -> Request:
        members, messages = bodies.split(body, "messages")
        ignored = compaction.ignored_length(body, messages, compaction.has_block)
        history, trailer = framing.part_trailer(self, messages[ignored:])
        request = Request(
            members,
            model=str(member(members, "model") or ""),
            system=[item.text for item in _system(members)],
            tools=tools.read(members.get("tools")),
            messages=history,
            compacted=messages[:ignored],
            trailer=trailer,
            streamed=member(members, "stream") is True,
            cache_seconds=markers.asked_seconds(members, history),
        )
        request.thread_error = _NO_THREADS if member(members, "thread") else b""
        choice = member(members, "tool_choice") or {"type": "auto"}
        if not request.own_tools:
            request.cannot_recall, request.cannot_offer = tools.NAME_CLASH, True
        elif not isinstance(choice, dict) or choice.get("type") not in ("auto", "any"):
            request.cannot_recall = tools.RULED_OUT
        return request

    def parse(self, message: Span) -> list[Item]:
        members = fields(message)
        kind = _KINDS.get(str(member(members, "role")), Kind.SYSTEM)
        blocks = content.as_parts(members.get("content"))
        items = [_item(kind, block) for block in blocks] or [Item(kind)]
        if kind is Kind.SYSTEM and "output_config" not in members:
            for item in items:
                item.expires = markers.expires(members)
        return items

    def edit(self, message: Span, texts: Mapping[int, str | None]) -> bytes:
        blocks, added = list[Span](), list[Span]()
        for index, block in enumerate(content.as_parts(fields(message).get("content"))):
            if index not in texts:
                blocks.append(block)
            elif (text := texts[index]) is not None:
                edited = _edited(block, text)
                blocks.append(edited or block)
                added += [] if edited else [content.text_part(dumps(text))]
        return with_fields(message, content=array([*blocks, *added]))

    def without_thinking(self, message: Span) -> Span | None:
        items = self.parse(message)
        if not any(item.signed for item in items):
            return message
        gone = [index for index, item in enumerate(items) if item.signed or _is_blank(item)]
        return self.edit(message, dict.fromkeys(gone)) if len(gone) < len(items) else None

    def user_message(self, text: str) -> bytes:
        return dumps({"role": "user", "content": text})

    def call(self, call: Item) -> bytes:
        use = {
            "type": "tool_use",
            "id": call.call_id,
            "name": call.tool,
            "input": loads(call.text.encode()),
        }
        return dumps({"role": "assistant", "content": [use]})

    def results(self, answers: Sequence[Answer]) -> list[bytes]:
        blocks = (
            b'{"type":"tool_result","tool_use_id":%b,"content":%b}'
            % (
                dumps(answer.call.call_id),
                loading.references(answer.loads) or content.answered(answer),
            )
            for answer in answers
        )
        return [b'{"role":"user","content":%b}' % array(blocks)]

    def media(self, message: Span, index: int, relayed: bool = False) -> list[Span]:
        block = content.as_parts(fields(message).get("content"))[index]
        return content.attachments([block, *content.as_parts(fields(block).get("content"))])

    def rename_calls(self, message: Span, ids: Mapping[str, str]) -> bytes:
        blocks = content.as_parts(fields(message).get("content"))
        return with_fields(message, content=array(content.renamed(b, "id", ids) for b in blocks))

    def write(self, request: Request, prompt: Prompt) -> bytes:
        members = dict(request.fields)
        if prompt.system != request.system:
            changes = framing.changes(_system(members), prompt.system)
            members["system"] = content.edit_parts(members["system"], changes)
        if request.tools.spans:
            members["tools"] = loading.listed(request.tools, prompt)
        if prompt.last_round:
            members["tool_choice"] = b'{"type":"none"}'
        # The trailer goes first here, since the thinking in a hidden round is signed over it.
        messages = markers.carried(request.messages, prompt)
        messages = loading.still_loadable(prompt, messages)
        messages += [*request.trailer, *prompt.hidden]
        if prompt.stable:
            add_breakpoints(members, messages, prompt, request)
        history = loading.add_late_tools(prompt, messages, len(request.trailer))
        members["messages"] = array([*request.compacted, *_joined(history, messages)])
        return object_of(members)

    def asking_usage(self, request: Request, host: str) -> None:
        """Not needed, since every reply gives its usage."""

    def reply(self, request: Request, hide_recall: bool) -> MessagesReply:
        return MessagesReply(hide_recall, request.own_tools)

    def error(self, status: int, message: str) -> bytes:
        kind = _ERRORS.get(status, "invalid_request_error" if status < 500 else "api_error")
        return dumps({"type": "error", "error": {"type": kind, "message": message}})


def _system(members: Mapping[str, Span]) -> list[Item]:
    items = [_item(Kind.SYSTEM, block) for block in content.as_parts(members.get("system"))]
    return [Item(Kind.SYSTEM) if _BILLING.fullmatch(item.text) else item for item in items]


def _item(kind: Kind, block: Span) -> Item:
    value: Any = loads(block)
    match kind, value:
        case Kind.USER, {"type": "tool_result"}:
            failed = value.get("is_error") is True or value.get("status") == "failed"
            result = content.result_item(value.get("tool_use_id"), value.get("content"), failed)
            return replace(result, running=value.get("status") == "running")
        case Kind.PROSE, {"type": "tool_use", "name": str(name), "input": _}:
            arguments = compact(fields(block)["input"]).decode(errors="replace")
            for_code = content.is_for_code(value)
            return Item(Kind.CALL, arguments, str(value.get("id")), name, for_code=for_code)
        case Kind.PROSE, {"type": "server_tool_use" | "mcp_tool_use", "id": str(started)}:
            return replace(searches.described(content.opaque(kind, value), value), starts=started)
        case Kind.PROSE, {"tool_use_id": str(ended)}:
            return replace(searches.described(content.opaque(kind, value), value), ends=ended)
        case Kind.PROSE, {"type": "text", "text": str(text), "citations": [_, *_]}:
            return Item(kind, text, cites=True)
        case Kind.PROSE, {"type": "thinking" | "redacted_thinking"}:
            signature = value.get("signature") or value.get("data")
            return content.reasoning(
                str(value.get("thinking") or ""), signature, signed=bool(signature)
            )
    return Item(kind, value["text"]) if content.is_text(value) else content.opaque(kind, value)


def _is_blank(item: Item) -> bool:
    return item.kind is Kind.PROSE and not (item.opaque or item.text.strip())


def _edited(block: Span, text: str) -> bytes | None:
    """The block with new text, or None if it has no place for text."""
    members = fields(block)
    match member(members, "type"):
        case "text":
            return with_fields(block, text=dumps(text), citations=None)
        case "tool_use":
            arguments = text.encode(errors="backslashreplace")  # half an emoji, as JSON spells it
            return with_fields(block, input=arguments) if is_object(arguments) else bytes(block)
        case "tool_result" if text and not _loads_tools(member(members, "content")):
            return with_fields(block, content=content.edit_result(members.get("content"), text))
    return None


def _loads_tools(parts: Any) -> bool:
    """Whether a result loads tools. Such a result may hold nothing else."""
    if not isinstance(parts, list):
        return False
    return all(isinstance(part, dict) and part.get("type") == "tool_reference" for part in parts)


def _joined(history: Sequence[PromptMessage], messages: list[Span]) -> Iterator[Span]:
    """The messages, regrouped where ours were added or some have left: one user message holds all
    of a reply's results, before any system message.
    """
    pairs = zip(history, messages, strict=False)
    for from_model, group in groupby(pairs, lambda pair: pair[0].kind in FROM_MODEL):
        run = list(group)
        if from_model or len(run) == 1 or _as_sent([shown.source for shown, _ in run]):
            yield from (message for _, message in run)
        else:
            yield from _merged([message for shown, message in run if shown.kind is not Kind.SYSTEM])
            yield from _merged([message for shown, message in run if shown.kind is Kind.SYSTEM])
    yield from messages[len(history) :]


def _as_sent(sources: list[int]) -> bool:
    return OURS not in sources and sources[-1] - sources[0] == len(sources) - 1


def _merged(messages: list[Span]) -> Iterator[Span]:
    """Messages of one role as one, with results first. One that expires has to stand alone."""
    for expires, group in groupby(messages, lambda message: markers.expires(fields(message))):
        run = list(group)
        if expires or len(run) == 1:
            yield from run
            continue
        members = [fields(message) for message in run]
        merged = {name: value for each in members for name, value in each.items()}
        configs = [each["output_config"] for each in members if member(each, "output_config")]
        if settings := {name: value for each in configs for name, value in fields(each).items()}:
            merged["output_config"] = object_of(settings)
        blocks = [block for each in members for block in content.as_parts(each.get("content"))]
        blocks.sort(key=lambda block: member(fields(block), "type") != "tool_result")
        yield object_of(merged | {"content": array(blocks)})
