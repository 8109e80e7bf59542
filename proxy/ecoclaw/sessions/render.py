"""Renders a ledger's slots as the wire messages of the prompt."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

import xxhash
from msgspec import Struct, field
from msgspec.structs import replace

from ecoclaw.protocols.base import OURS, Answer, PromptMessage, Protocol
from ecoclaw.wire.rawjson import Span
from ecoclaw_policies.history.item import RECALL_TOOL, Item, Kind
from ecoclaw_policies.history.transcript import Transcript
from ecoclaw_policies.ledger import OLD_CARDS, STAND_INS, Form, Ledger, Slot

ID_LENGTH = 9  # Mistral takes no other call id than so many letters and digits
_LODGERS = frozenset({Form.RECORD_AFTER, Form.RECORD_BEFORE})


class Message(Struct, frozen=True, eq=False):
    source: int | bytes  # an index into the client's history, or a message that it never saw
    start: int  # the position of its first item
    count: int
    written: dict[tuple[int, tuple[Slot, ...]], bytes] = field(default_factory=dict)


def render(
    protocol: Protocol,
    history: Sequence[Span],
    transcript: Transcript,
    ledger: Ledger,
    message_of: Sequence[Message],
) -> list[PromptMessage]:
    rendered, anchors, passed = list[PromptMessage](), _anchors(ledger), 0
    housed = _housed(transcript, ledger.slots)
    for message, group in groupby(
        housed, lambda s: None if s.form in STAND_INS else message_of[s.at]
    ):
        slots = tuple(group)
        if message is None:
            rendered += (each for slot in slots for each in _ours(protocol, transcript, slot))
        else:
            source = message.source
            source, raw = (source, history[source]) if isinstance(source, int) else (OURS, source)
            kind = transcript.items[message.start].kind_as_read
            rendered.append(shown := PromptMessage(raw, source, kind))
            if len(slots) != message.count or any(s.bare or not _as_written(s) for s in slots):
                shown.span = _edited(protocol, transcript, message, raw, slots)
                shown.is_cut = any(map(is_cut, slots))
        passed += len(slots)
        while anchors and passed >= anchors[0]:
            whole = passed == anchors.pop(0)
            for last in rendered[-1:] if whole else rendered[-2:-1]:
                last.anchor = True
    return rendered


def is_cut(slot: Slot) -> bool:
    """Whether a slot shows a marker or excerpts, and so needs recall. A note does not."""
    return bool(slot.text or slot.excerpts)


def _anchors(ledger: Ledger) -> list[int]:
    """How many slots a checkpoint just made has kept, and how many the next is likely to."""
    slots, last = ledger.slots, ledger.last
    ends = [count for count, slot in enumerate(slots, 1) if slot.stop]
    ends = ends or [count for count, slot in enumerate(slots, 1) if slot.form is Form.AGED]
    return sorted({last.keep if last.checkpoint else 0, *ends[-1:]} - {0})


def _housed(transcript: Transcript, slots: Sequence[Slot]) -> Sequence[Slot]:
    """The slots, with each record that has no message of its own merged into a neighbour."""
    if _LODGERS.isdisjoint(map(attrgetter("form"), slots)):
        return slots
    housed = list(slots)

    def kind(index: int) -> Kind | None:
        slot = slots[index]
        if slot.form in STAND_INS:
            return Kind.RESULT if slot.form is Form.RECORD else None
        return transcript.items[slot.at].kind

    for index in (index for index, slot in enumerate(slots) if slot.form is Form.RECORD_AFTER):
        host = next(at for at in reversed(range(index)) if kind(at) is Kind.RESULT)
        after = f"{housed[host].excerpts}\n\n{slots[index].text}".lstrip()
        housed[host] = replace(housed[host], excerpts=after)
    for index in reversed([at for at, slot in enumerate(slots) if slot.form is Form.RECORD_BEFORE]):
        shown = (at for at in range(index, len(slots)) if slots[at].form not in STAND_INS)
        host = next(at for at in shown if transcript.items[slots[at].at].kind_as_read is Kind.USER)
        own = housed[host].text or transcript.items[slots[host].at].text
        housed[host] = replace(housed[host], text=f"{slots[index].text}\n\n{own}")
    return housed


def _ours(protocol: Protocol, transcript: Transcript, slot: Slot) -> Iterator[PromptMessage]:
    if slot.form in OLD_CARDS:
        yield PromptMessage(protocol.user_message(slot.shown("")), OURS, Kind.USER, is_cut=True)
    elif slot.form is Form.RECORD:
        handle = transcript.handle(slot.at, slot.stop)
        call = Item(Kind.CALL, f'{{"id":"{handle}"}}', handle[:ID_LENGTH], RECALL_TOOL)
        yield PromptMessage(protocol.call(call), OURS, Kind.CALL, is_cut=True)
        for result in protocol.results([Answer(call, slot.shown(""))]):
            yield PromptMessage(result, OURS, Kind.RESULT)


def _edited(
    protocol: Protocol, transcript: Transcript, message: Message, raw: Span, slots: tuple[Slot, ...]
) -> bytes:
    key = (xxhash.xxh3_64_intdigest(raw), slots)  # a cache marker may have come or gone
    if (written := message.written.get(key)) is None:
        texts: dict[int, str | None] = dict.fromkeys(range(message.count))
        for slot in slots:
            if _as_written(slot):
                del texts[slot.at - message.start]
            else:
                texts[slot.at - message.start] = slot.shown(transcript.items[slot.at].text)
        written = protocol.edit(raw, texts) if texts else bytes(raw)
        if slots[0].bare:
            written = bytes(protocol.without_thinking(written) or written)
        message.written.clear()
        message.written[key] = written
    return written


def _as_written(slot: Slot) -> bool:
    return slot.text is None and not slot.note and not slot.excerpts
