"""Chat Completions replies: several rounds upstream, shown to the client as one."""

from dataclasses import dataclass, field
from typing import Any

from ecoclaw import sse
from ecoclaw.protocols.base import Round, Usage
from ecoclaw.rawjson import NotJson, WrongShape, dumps, loads
from ecoclaw_policies.transcript import RECALL_TOOL

Json = dict[str, Any]

_DONE = b"[DONE]"
_WHOLE_VALUES = {"role", "id", "type", "format", "index"}  # repeated in deltas, not continued
_SAID = ("content", "reasoning_content", "reasoning", "refusal", "reasoning_details")


@dataclass
class _Call:
    """A call as it is streamed. It is held back until its name shows that it is not a recall."""

    value: Json = field(default_factory=dict)
    shown_as: int | None = None

    @property
    def name(self) -> str:
        return _name(self.value)


@dataclass
class _Round:
    message: Json = field(default_factory=lambda: {"role": "assistant", "content": None})
    calls: dict[Any, _Call] = field(default_factory=dict)
    finish: str | None = None
    usage: Usage | None = None
    done: bool = False
    failed: bool = False
    ending: list[bytes] = field(default_factory=list)  # events held back until the last round


class ChatReply:
    def __init__(self, hide_recall: bool, wants_usage: bool) -> None:
        self._hide_recall = hide_recall
        self._wants_usage = wants_usage
        self._round = _Round()
        self._ended: list[_Round] = []
        self._identity: Json = {}  # the first round's, which every later chunk takes
        self._calls_shown = 0
        self._body = b""

    def feed(self, event: sse.Event) -> bytes:
        current = self._round
        if event.data is None:
            return event.raw
        if event.data.strip() == _DONE:
            current.done = True
            current.ending.append(event.raw)
            return b""
        try:
            chunk = loads(event.data)
        except NotJson:
            return event.raw
        match chunk:
            case {"error": error} if error:
                current.failed = True
                return event.raw
            case {"choices": [{"delta": dict()} | {"finish_reason": str()} as choice]}:
                current.usage = _usage(chunk) or current.usage
                return (
                    self._delta(event, chunk, choice)
                    if self._hide_recall
                    else self._pass(event, choice)
                )
            case {"usage": dict(), "choices": [] | None} | {"usage": dict()} if not chunk.get(
                "choices"
            ):
                current.usage = _usage(chunk) or current.usage
                if self._wants_usage:
                    current.ending.append(self._as_one(event, chunk))
                return b""
        return event.raw

    def _pass(self, event: sse.Event, choice: Json) -> bytes:
        self._round.finish = choice.get("finish_reason") or self._round.finish
        return event.raw

    def _delta(self, event: sse.Event, chunk: Json, choice: Json) -> bytes:
        current, delta = self._round, choice.get("delta") or {}
        if not self._identity:
            self._identity = {name: chunk[name] for name in ("id", "created") if name in chunk}
        _merge(current.message, {name: delta[name] for name in delta if name != "tool_calls"})
        finish = choice.get("finish_reason")
        pieces = delta.get("tool_calls") or []
        shown = [piece for each in pieces if (piece := self._call_delta(each))]
        if finish:
            shown += [self._show(call) for call in current.calls.values() if self._is_late(call)]
        visible = {name: delta[name] for name in delta if name != "tool_calls"}
        if self._ended:
            visible.pop("role", None)
        visible |= {"tool_calls": shown} if shown else {}
        untouched = shown == pieces and not self._ended
        recalled = any(call.name == RECALL_TOOL for call in current.calls.values())
        if not finish:
            if untouched:
                return event.raw
            return (
                self._encode(chunk, choice | {"delta": visible}) if any(visible.values()) else b""
            )
        current.finish = finish
        if untouched and not recalled:
            current.ending.append(event.raw)
            return b""
        last = {"delta": {}, "finish_reason": self._finish(finish, self._calls_shown > 0)}
        current.ending.append(self._encode(chunk, choice | last))
        early = {"index": choice.get("index", 0), "delta": visible, "finish_reason": None}
        return self._encode(chunk | {"usage": None}, early) if any(visible.values()) else b""

    def _call_delta(self, piece: Json) -> Json | None:
        """What the client may see of one piece of a call."""
        calls = self._round.calls
        newest = next(reversed(calls), None)
        index = piece.get("index", newest[0] if newest else 0)
        key = next((each for each in reversed(calls) if each[0] == index), None)
        if key is None or (piece.get("id") and _name(piece) and piece["id"] != key[1]):
            key = (index, piece.get("id"))  # some providers give every call the index 0, or none
        call = calls.setdefault(key, _Call())
        _merge(call.value, {name: piece[name] for name in piece if name != "index"})
        if call.shown_as is not None:
            return piece | {"index": call.shown_as}
        return None if RECALL_TOOL.startswith(call.name) else self._show(call)

    def _is_late(self, call: _Call) -> bool:
        return call.shown_as is None and call.name != RECALL_TOOL

    def _show(self, call: _Call) -> Json:
        call.shown_as = self._calls_shown
        self._calls_shown += 1
        return {"index": call.shown_as, **call.value}

    def _finish(self, reason: Any, has_calls: bool) -> Any:
        return "stop" if reason == "tool_calls" and not has_calls else reason

    def _as_one(self, event: sse.Event, chunk: Json) -> bytes:
        return sse.encode(dumps(chunk | self._identity)) if self._ended else event.raw

    def _encode(self, chunk: Json, choice: Json) -> bytes:
        return sse.encode(dumps(chunk | self._identity | {"choices": [choice]}))

    def take(self, body: bytes) -> None:
        match loads(body):
            case {"choices": [{"message": dict(message)} as choice, *_]} as value:
                calls = enumerate(message.get("tool_calls") or [])
                self._round = _Round(
                    {name: message[name] for name in message if name != "tool_calls"},
                    {index: _Call(call) for index, call in calls},
                    choice.get("finish_reason"),
                    _usage(value),
                    done=True,
                )
                self._body = body
            case _:
                raise WrongShape("not a chat completion")

    def end_round(self) -> Round:
        ended, self._round = self._round, _Round()
        self._ended.append(ended)
        message = {name: value for name, value in ended.message.items() if value not in (None, [])}
        message.setdefault("content", None)
        if ended.calls:
            message["tool_calls"] = [call.value for call in ended.calls.values()]
        complete = (ended.done or bool(ended.finish)) and not ended.failed
        return Round([dumps(message)], ended.usage, complete, ended.finish == "length")

    def close(self) -> bytes:
        last = self._ended[-1]
        if not self._body:
            return b"".join(last.ending)
        calls = [call.value for call in last.calls.values() if call.name != RECALL_TOOL]
        if not self._hide_recall or (len(self._ended) == 1 and len(calls) == len(last.calls)):
            return self._body
        message = dict(last.message)
        for name in _SAID:
            if said := [each.message[name] for each in self._ended if each.message.get(name)]:
                message[name] = _joined(said)
        value = loads(self._body)
        value["choices"][0] |= {
            "message": message | ({"tool_calls": calls} if calls else {}),
            "finish_reason": self._finish(last.finish, bool(calls)),
        }
        return dumps(value)

    def fail(self, body: bytes) -> bytes:
        return b"" if self._ended and self._ended[-1].failed else sse.encode(body)


def _name(call: Json) -> str:
    return str((call.get("function") or call.get("custom") or {}).get("name") or "")


def _joined(values: list[Any]) -> Any:
    if all(isinstance(value, str) for value in values):
        return "".join(values)
    if all(isinstance(value, list) for value in values):
        return [element for value in values for element in value]
    return values[-1]


def _merge(into: Json, delta: Json) -> None:
    """Add a delta to what has been streamed so far, whatever its fields: signatures live there."""
    for name, value in delta.items():
        before = into.get(name)
        if isinstance(value, dict):
            into[name] = dict(before) if isinstance(before, dict) else {}
            _merge(into[name], value)
        elif isinstance(value, list):
            into[name] = _merge_list(before if isinstance(before, list) else [], value)
        elif name in _WHOLE_VALUES or (name == "name" and before == value):
            into[name] = before or value
        elif isinstance(value, str) and isinstance(before, str):
            into[name] = before + value
        elif value is not None:
            into[name] = value


def _merge_list(before: list[Any], added: list[Any]) -> list[Any]:
    """An element that repeats the last one's index and type continues it."""
    for element in added:
        match before[-1:], element:
            case [dict(last)], {"index": index} if (index, element.get("type")) == (
                last.get("index"),
                last.get("type"),
            ) and "data" not in element:
                _merge(last, element)
            case _:
                before.append(dict(element) if isinstance(element, dict) else element)
    return before


def _usage(body: Json) -> Usage | None:
    usage = body.get("usage")
    if not isinstance(usage, dict) or not isinstance(usage.get("prompt_tokens"), int):
        return None
    details = usage.get("prompt_tokens_details") or {}
    return Usage(
        usage["prompt_tokens"],
        details.get("cached_tokens"),
        details.get("cache_write_tokens") or 0,
        usage.get("completion_tokens") or 0,
    )
