"""What could leave the prompt now, and what would stand in its place."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from ecoclaw_policies import ageing, cards, eviction
from ecoclaw_policies.draft import Draft
from ecoclaw_policies.ledger import CARDS, Form, Slot, size
from ecoclaw_policies.transcript import Kind

CARD_TOKENS = 100  # about what a card takes, before it is written
_WRITERS = {Form.STEPS: cards.steps, Form.TASK: cards.task, Form.INDEX: cards.index}
_REASONS = {
    Form.STEPS: "old steps of a running task",
    Form.TASK: "a completed task",
    Form.INDEX: "old turns, folded into one card",
}


@dataclass(frozen=True)
class Horizon:
    """How far up the history each kind of cut may reach."""

    evict: int  # the turns of completed tasks leave if numbered below this
    age: int = 0  # steps numbered below this are shortened
    fold: int = 0  # steps numbered below this leave
    shelve: int = 0  # turns numbered below this leave, completed or not
    pressed: bool = False  # the prompt would not fit, so cards merge and images leave too


class Cut(NamedTuple):
    start: int  # indexes of slots
    stop: int
    form: Form
    leaving: list[int]
    saving: int  # tokens, estimated
    waited: float  # for how many requests it has paid rent


def find(draft: Draft, horizon: Horizon) -> list[Cut]:
    """Every cut that is allowed, in order. This runs on each request, so it only counts."""
    transcript, slots = draft.transcript, draft.slots
    turn_of, step_of = transcript.turn_of, transcript.step_of
    fates = _fates(draft, horizon)
    aged, index = (Form.AGED, 0), (Form.INDEX, 0)

    def fate(slot: Slot) -> tuple[Form, int]:
        turn = turn_of[slot.at]
        if slot.form is Form.INDEX or 0 <= turn < horizon.shelve:
            return index
        if turn in fates:
            return fates[turn]
        return (Form.STEPS, turn) if step_of[slot.at] < horizon.fold else aged

    found: list[Cut] = []
    start = 0
    for (form, _), group in groupby(map(fate, slots)):
        run = range(start, start := start + len(list(group)))
        if form is Form.AGED:
            found += (
                Cut(at, at + 1, form, [at], saving, waited)
                for at, saving, waited in ageing.due(draft, run, horizon.age)
            )
        elif cut := _departure(draft, run, form, horizon):
            found.append(cut)
    return found


def apply(draft: Draft, cuts: list[Cut]) -> None:
    slots = draft.slots
    leaving = {index for cut in cuts for index in cut.leaving}
    shorten = ageing.Shortener(draft, [s for i, s in enumerate(slots) if i not in leaving])
    for cut in reversed(cuts):  # newest first: a name's latest line is the likeliest to be true
        if cut.form is Form.AGED:
            slots[cut.start] = shorten(slots[cut.start])
            continue
        gone = [slots[index] for index in cut.leaving]
        span = range(min(s.at for s in gone), max(s.stop or s.at + 1 for s in gone))
        card = draft.card(span, cut.form, _WRITERS[cut.form](draft, span), _REASONS[cut.form], gone)
        stayed = [slots[index] for index in range(cut.start, cut.stop) if index not in leaving]
        slots[cut.start : cut.stop] = [*stayed, card]


def _fates(draft: Draft, horizon: Horizon) -> dict[int, tuple[Form, int]]:
    """For each evictable turn, the card that it belongs to."""
    tasks = eviction.evictable(draft.verdict, draft.policy)
    indexed = len(tasks) - draft.tuning.full_cards
    return {
        turn: (Form.INDEX, 0) if rank < indexed else (Form.TASK, rank)
        for rank, task in enumerate(tasks)
        for turn in task.turns
        if turn < horizon.evict
    }


def _departure(draft: Draft, run: range, form: Form, horizon: Horizon) -> Cut | None:
    leaving = _leaving(draft, run, form, horizon.pressed)
    gone = [draft.slots[index] for index in leaving]
    if not gone or (len(gone) == 1 and gone[0].form in CARDS):
        return None
    saving = size(gone) - CARD_TOKENS
    if saving <= 0:
        return None
    transcript = draft.transcript
    last = transcript.step_of[max(gone[-1].at, gone[-1].stop - 1)]
    if form is Form.STEPS:
        middle = (transcript.step_of[gone[0].at] + last) / 2
        waited = (horizon.fold - middle) / draft.tuning.patience
    else:
        waited = transcript.steps - last + 1
    return Cut(leaving[0], leaving[-1] + 1, form, leaving, saving, waited)


def _leaving(draft: Draft, run: range, form: Form, pressed: bool) -> list[int]:
    """The slots of `run` that a card may replace."""
    transcript, slots = draft.transcript, draft.slots
    items, step_of, turn_of = transcript.items, transcript.step_of, transcript.turn_of
    held = transcript.unpaired if pressed else transcript.unpaired | transcript.opaque
    shown = [slots[index].at for index in run if slots[index].form not in CARDS]
    if draft.policy.protect_tools or draft.policy.protect_files:
        held = held | {step_of[at] for at in shown if draft.protects(at)}
    anchored = {  # turns of which something stays, and which therefore keep their question
        turn_of[at]
        for at in shown
        if (
            items[at].opaque and not pressed if items[at].kind is Kind.USER else step_of[at] in held
        )
    }

    def leaves(slot: Slot) -> bool:
        if slot.form in CARDS:
            return form is not Form.STEPS or (pressed and slot.form is Form.STEPS)
        item = items[slot.at]
        if item.instructs:
            return False
        if item.kind is not Kind.USER:
            return step_of[slot.at] not in held
        if form is Form.STEPS:
            return not (item.request or item.opaque or slot.at >= transcript.last_user)
        return turn_of[slot.at] not in anchored

    return [index for index in run if leaves(slots[index])]
