"""Shortening, in place, the old results, call arguments and prose of a task that goes on."""

from collections.abc import Iterator
from functools import cached_property

from ecoclaw_policies.draft import Draft
from ecoclaw_policies.ledger import Form, Slot
from ecoclaw_policies.names import names
from ecoclaw_policies.outline import outline, outline_arguments
from ecoclaw_policies.transcript import Kind

MARKER_TOKENS = 20
_AGEING = frozenset({Kind.RESULT, Kind.CALL, Kind.PROSE})
_UNAGED = frozenset({Form.WHOLE, Form.REDUCED})


def due(draft: Draft, run: range, before_step: int) -> Iterator[tuple[int, int, float]]:
    """The slots that may be shortened: index, tokens saved, and requests waited."""
    transcript, tuning = draft.transcript, draft.tuning
    for index in run:
        slot = draft.slots[index]
        if slot.excerpts and transcript.turn_of[slot.at] < len(transcript.turns) - 1:
            waited = transcript.steps - transcript.step_of[slot.at]
            yield index, max(slot.tokens - transcript.items[slot.at].tokens, 0), waited
        elif slot.tokens > tuning.smallest and slot.form in _UNAGED:
            waited = before_step - transcript.step_of[slot.at]
            if waited > 0 and transcript.items[slot.at].kind in _AGEING:
                saving = int(slot.tokens * (1 - tuning.outline_share)) - MARKER_TOKENS
                if not draft.protects(slot.at):
                    yield index, saving, waited / tuning.patience


class Shortener:
    """Outlines slots one after another, spending no line on a name that is in view already."""

    def __init__(self, draft: Draft, staying: list[Slot]) -> None:
        self._draft = draft
        self._staying = staying

    @cached_property
    def _in_view(self) -> set[str]:
        return set().union(*(names(self._draft.text(slot)) for slot in self._staying))

    def __call__(self, slot: Slot) -> Slot:
        draft = self._draft
        item = draft.transcript.items[slot.at]
        if slot.excerpts:
            return draft.noted(Slot(slot.at, item.tokens), slot.note)
        handle = draft.transcript.handle(slot.at)
        share = min(draft.tuning.outline_share, draft.tuning.outline_tokens / item.tokens)
        if item.kind is Kind.CALL:
            text = outline_arguments(item.text, handle, share, self._in_view)
        else:
            text = outline(item.text, handle, int(len(item.text) * share), self._in_view)
        if len(text) >= len(slot.shown(item.text)):
            return Slot(slot.at, slot.tokens, Form.AGED, slot.text, note=slot.note)
        return draft.shortened(slot.at, Form.AGED, text, f"an old {item.kind} of a running task")
