"""What the protocols have in common: content as a string or a list of parts, and tool lists."""

import functools
import json
from collections.abc import Mapping
from typing import Any

import xxhash

from ecoclaw.protocols.base import Tools
from ecoclaw.rawjson import Span, WrongShape, array, dumps, elements, loads, with_fields
from ecoclaw_policies import tokens
from ecoclaw_policies.transcript import Item, Kind

MARKERS = ("cache_control", "prompt_cache_breakpoint")
MEDIA_TOKENS = 1_000  # an image's price does not follow from the length of its base64
_TEXT_TYPES = ("text", "input_text", "output_text")


def unmarked(value: Any) -> str:
    """A value's meaning: the same whatever its key order and its own cache marker."""
    if isinstance(value, dict):
        value = {name: member for name, member in value.items() if name not in MARKERS}
    return json.dumps(value, sort_keys=True)


def opaque(kind: Kind, value: Any) -> Item:
    """An item for something that is carried along unread."""
    text = unmarked(value)
    digest = xxhash.xxh3_128_hexdigest(text.encode())
    return Item(kind, opaque=digest, unread_tokens=min(len(text) // 4, MEDIA_TOKENS))


def is_text(part: Any) -> bool:
    return (
        isinstance(part, dict) and part.get("type") in _TEXT_TYPES and type(part.get("text")) is str
    )


def part_items(kind: Kind, content: Any) -> list[Item]:
    """An item for each part."""
    if isinstance(content, str):
        return [Item(kind, content)]
    parts = content if isinstance(content, list) else [content]
    return [Item(kind, part["text"]) if is_text(part) else opaque(kind, part) for part in parts]


def edit_parts(content: Span, texts: Mapping[int, str | None]) -> bytes:
    """The inverse of `part_items`."""
    if bytes(content).startswith(b'"'):
        return dumps(texts.get(0, loads(content)))
    edited: list[Span] = []
    for index, part in enumerate(elements(content)):
        if index not in texts:
            edited.append(part)
        elif texts[index] is not None and is_text(loads(part)):
            edited.append(with_fields(part, text=dumps(texts[index])))
        elif texts[index] is not None:
            edited += [part, dumps({"type": "text", "text": texts[index]})]
    return array(edited)


def result_item(call_id: Any, content: Any) -> Item:
    """One item for a whole result, however many parts it has."""
    parts = part_items(Kind.RESULT, "" if content is None else content)
    return Item(
        Kind.RESULT,
        "\n".join(part.text for part in parts if not part.opaque),
        call_id=str(call_id),
        opaque="".join(part.opaque for part in parts),
        unread_tokens=sum(part.unread_tokens for part in parts),
    )


def edit_result(content: Span | None, text: str) -> bytes:
    """The inverse of `result_item`. The last text part takes the text, as markers sit there."""
    parts = loads(content) if content is not None else None
    if content is None or not isinstance(parts, list) or not parts:
        return dumps(text)
    *earlier, last = [index for index, part in enumerate(parts) if is_text(part)] or [
        len(parts) - 1
    ]
    return edit_parts(content, {**dict.fromkeys(earlier), last: text})


@functools.lru_cache(maxsize=32)
def read_tools(span: bytes) -> Tools:
    named = []
    for tool in elements(span) if span != b"null" else []:
        value = loads(tool)
        if not isinstance(value, dict):
            raise WrongShape("a tool is not an object")
        inner = value.get(str(value.get("type")))
        name = (inner if isinstance(inner, dict) else value).get("name", "")
        named.append((str(name), unmarked(value), bytes(tool)))
    named.sort()
    meaning = "".join(text for _, text, _ in named)
    return Tools(
        tuple(tool for *_, tool in named),
        frozenset(name for name, *_ in named),
        xxhash.xxh3_128_digest(meaning.encode()),
        tokens.count(meaning),
    )
