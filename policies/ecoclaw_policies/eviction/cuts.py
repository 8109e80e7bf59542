"""Lists the cuts that are possible now, with estimated savings. It is run on every request."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from enum import Enum, auto
from itertools import pairwise

from msgspec import Struct

from ecoclaw_policies.draft import PromptDraft, span_of
from ecoclaw_policies.eviction import ageing, attachments, pins, tasks
from ecoclaw_policies.history.calls import Effect
from ecoclaw_policies.history.item import FROM_MODEL, Kind
from ecoclaw_policies.ledger import RECORDS, STAND_INS, Slot, positions_shown, size

ENTRY_TOKENS = 25  # about what a step takes in a record, besides the lines that it quotes
LONE_TOKENS = 100  # ... and a record of a single step, with our call
FOLD_TOKENS = 150  # ... and what folded turns take
LONG_CHANGE = 300  # tokens
YOUNG = 12  # steps: a record is not thought to fade any faster for being younger than this
OLDER = 1.3  # a record is worth writing anew once it is this many times as old
FADING = 0.8  # the share of a record that fades, and the power of its age by which it does
MERGER_SAVES = 0.4  # of finished work, when it takes in more: the fuller, the less it grows


class CutLimits(Struct, frozen=True):
    """How far up the history each kind of cut may reach."""

    evict: int  # the turns of completed tasks fold if numbered below this
    age: int = 0  # the results of steps numbered below this are outlined
    leave: int = 0  # steps numbered below this leave, and their turns fold once they are old
    shelve: int = 0  # turns numbered below this fold, completed or not
    squeeze: int = 0  # from 1, records are written anew and quote nothing; at 2, pins leave too


class Action(Enum):
    AGE = auto()  # one text is outlined where it is
    LEAVE = auto()  # steps of one turn become a record
    FOLD = auto()  # whole turns become their requests, a record and the last answer


class Cut(Struct, frozen=True):
    start: int  # indexes of slots
    stop: int
    action: Action
    saving: int  # tokens, estimated
    waited: float  # the number of requests for which it could have left


class Cuts:
    """Every cut that is allowed, in order, as `found`."""

    def __init__(self, draft: PromptDraft, limits: CutLimits) -> None:
        self.draft, self.limits = draft, limits
        self.finished = {turn for turn in tasks.finished_turns(draft) if turn < limits.evict}
        self._pinned = pins.pinned(draft, self.finished) if limits.squeeze < 2 else set()
        self._held = self._held_steps()
        self.found = list(self._all())

    def _held_steps(self) -> set[int]:
        draft, transcript = self.draft, self.draft.transcript
        kept = {*self._pinned, *transcript.pending, *self._kept_for_late_results()}
        kept.update(at for at in self._kept_in_prose() if not self._ended(transcript.turn_of[at]))
        held = transcript.unpaired | {transcript.step_of[at] for at in kept}
        if transcript.step_of[:1] == [1]:  # the model speaks first, as with a provider's summary
            held |= transcript.opaque & {1}
        if self.limits.squeeze < 2:
            held |= transcript.opaque | attachments.held_steps(draft, self._ended)
        if draft.policy.protect_tools or draft.policy.protect_files:
            shown = positions_shown(draft.slots)
            held |= {transcript.step_of[at] for at in shown if draft.protects(at)}
        return held

    def _kept_in_prose(self) -> Iterator[int]:
        """A model that writes its calls as text has no recall. It can make a call again, but cannot
        get back its own words, so they stay until the window is full, except with a long change to
        a file or an old screenshot. The user's latest words stay in any case.
        """
        transcript, squeeze = self.draft.transcript, self.limits.squeeze
        if not transcript.written:
            return
        yield from (at for at in list(transcript.answers)[-1:] if at > transcript.last_user)
        pictured = set(transcript.attachments.values())
        for at, call in transcript.written.items():
            in_file = call.effect is Effect.CHANGE and call.tokens > LONG_CHANGE
            if not (squeeze or in_file or at in pictured):
                yield at

    def _kept_for_late_results(self) -> Iterator[int]:
        """A call stays while its late result is recent. The step that the result came with stays
        until the model has read it, and where no call of ours could take that step's place.
        """
        draft, transcript = self.draft, self.draft.transcript
        if not transcript.late:
            return
        for slot in (slot for slot in draft.slots if slot.at in transcript.late):
            step, turn = transcript.step_of[slot.at], transcript.turn_of[slot.at]
            unread = step == transcript.steps
            if unread or (step >= self.limits.leave and not self._ended(turn)):
                yield transcript.call_of[slot.at]
            apart = step > transcript.step_of[transcript.call_of[slot.at]]
            if unread or (apart and slot.form not in STAND_INS and not draft.may_call(turn)):
                yield slot.at

    def _ended(self, turn: int) -> bool:
        return turn in self.finished or turn < self.limits.shelve

    def _all(self) -> Iterator[Cut]:
        runs = list(self._turns())
        for run, following in pairwise([*runs, range(0)]):
            if not self._may_fold(run):
                yield from self._within(run)
            elif fold := self._fold_in(run):
                yield from self._refold(run, fold, following)
            else:
                yield self._fold(run)

    def _turns(self) -> Iterator[range]:
        """The slots of each turn, or of several that are folded together."""
        slots, turn_of = self.draft.slots, self.draft.transcript.turn_of
        starts, reach = [], -2
        for index, slot in enumerate(slots):
            if turn_of[slot.at] > reach:
                starts.append(index)
                reach = turn_of[slot.at]
            if slot.stop:
                reach = max(reach, turn_of[slot.stop - 1])
        return (range(*ends) for ends in pairwise([*starts, len(slots)]))

    def _fold_in(self, run: range) -> Slot | None:
        opens_turn = self.draft.transcript.opens_turn
        for slot in self.draft.slots[run.start : run.stop]:
            if slot.form in RECORDS and opens_turn(slot.at) and opens_turn(slot.stop):
                return slot
        return None

    def _may_fold(self, run: range) -> bool:
        transcript, limits, slots = self.draft.transcript, self.limits, self.draft.slots
        turn, last = transcript.turn_of[slots[run[-1]].at], transcript.step_of[slots[run[-1]].at]
        if self._fold_in(run):
            return True
        ended = self._ended(turn)
        old = last < limits.leave and turn < len(transcript.turns) - 1 - ageing.WHOLE_ANSWERS
        if turn < 0 or not (ended or old):
            return False
        for slot in slots[run.start : run.stop]:
            item = transcript.items[slot.at]
            if slot.at in self._pinned or self._answers_earlier_turn(slot):
                return False
            if item.kind is Kind.USER and not item.relayed:
                may_leave = ended and attachments.may_leave(self.draft, item)
                if item.opaque and limits.squeeze < 2 and not may_leave:
                    return False
            elif item.kind is not Kind.SYSTEM and transcript.step_of[slot.at] in self._held:
                return False
        return True

    def _answers_earlier_turn(self, slot: Slot) -> bool:
        """Whether this is a late result, and its call is still shown in a turn before."""
        transcript = self.draft.transcript
        if slot.at not in transcript.late or slot.form in STAND_INS:
            return False
        return transcript.turn_of[transcript.call_of[slot.at]] < transcript.turn_of[slot.at]

    def _fold(self, run: range) -> Cut:
        transcript, slots = self.draft.transcript, self.draft.slots[run.start : run.stop]
        turn, last = transcript.turn_of[slots[0].at], transcript.step_of[slots[-1].at]
        own = [slot for slot in slots if not transcript.items[slot.at].instructs or slot.stop]
        if self._ended(turn):
            saving = max(size(own) - FOLD_TOKENS, size(own) // 2)
            waited = transcript.steps - last + 1.0
        else:
            answers = [slot for slot in own if transcript.is_answer(slot.at)]
            saving = size(answers) // 2 + sum(cut.saving for cut in self._within(run))
            waited = (self.limits.leave - last) / self.draft.tuning.patience
        return Cut(run.start, run.stop, Action.FOLD, max(saving, 0), waited)

    def _refold(self, run: range, fold: Slot, following: range) -> Iterator[Cut]:
        """The cut that rewrites already folded turns, as when later ones can be merged in."""
        transcript, slots = self.draft.transcript, self.draft.slots
        tokens, waited = size(slots[run.start : run.stop]), 0.0
        saving, last = 0, transcript.turn_of[fold.stop - 1]
        if self.limits.squeeze:
            saving = tokens
        elif not fold.finished and last in self.finished:
            saving = fold.tokens
            waited = transcript.steps - transcript.step_of[fold.stop - 1]
        elif not fold.finished:
            saving, waited = self._review(fold)
        elif following and last + 1 in self.finished and self._may_fold(following):
            later = slots[following.start : following.stop]
            # Without recall, the user's words all stay.
            shrinks = MERGER_SAVES * self.draft.facts.can_recall
            saving = min(max(int(shrinks * tokens), FOLD_TOKENS), size(later))
            waited = transcript.steps - transcript.step_of[span_of(later)[-1]]
        yield Cut(run.start, run.stop, Action.FOLD, saving, waited)

    def _review(self, record: Slot) -> tuple[int, float]:
        """What rewriting a record would save, since older lines are less likely to be used."""
        transcript = self.draft.transcript
        if transcript.step_of[record.at] == transcript.steps and record.at in transcript.late:
            return 0, 0  # the model has not read it yet
        if self.limits.squeeze:
            return record.tokens, 0
        middle = transcript.step_of[(record.at + record.stop) // 2]
        then, now = max(record.review - middle, YOUNG), transcript.steps - middle
        if now < OLDER * then or not self.limits.leave:
            return 0, 0
        saving = record.tokens * FADING * (1 - (then / now) ** FADING)
        return int(saving), (now - then) / 2 / self.draft.tuning.patience

    def _within(self, run: range) -> Iterator[Cut]:
        """The cuts of a turn that stays."""
        draft, limits, items = self.draft, self.limits, self.draft.transcript.items
        turn, late = draft.transcript.turn_of[draft.slots[run.start].at], draft.transcript.late
        anchored = draft.may_call(turn, first=True)
        due = deque(ageing.due(draft, run, limits.age, self._pinned))
        for step, start, stop in self._steps(run):
            first, aged = draft.slots[start], []
            while due and due[0][0] < stop:
                aged.append(due.popleft())
            if first.form in RECORDS:
                yield Cut(start, stop, Action.LEAVE, *self._review(first))
            elif items[first.at].kind is Kind.SYSTEM and self._only_instruct(start, stop):
                yield Cut(start, stop, Action.LEAVE, 0, 0)  # it stays, but parts nothing
            elif (
                anchored
                and 0 <= step < limits.leave
                and step not in self._held
                and first.at not in late
                and not self._is_lone(start, stop, step)
            ):
                yield self._departure(start, stop, step, aged)
            else:
                if step >= 0:  # with no call of ours, a record needs a result that the model reads
                    anchored = draft.may_call(turn) or step not in draft.transcript.programs
                for at, saving, waited in aged:
                    yield Cut(at, at + 1, Action.AGE, saving, waited)

    def _only_instruct(self, start: int, stop: int) -> bool:
        items = self.draft.transcript.items
        return all(items[slot.at].kind is Kind.SYSTEM for slot in self.draft.slots[start:stop])

    def _is_lone(self, start: int, stop: int, step: int) -> bool:
        """A short step between two that stay is outlined in place, not given a one-line record."""
        if self.limits.squeeze or not {step - 1, step + 1} <= self._held:
            return False
        return self._departure(start, stop, step, []).saving < LONE_TOKENS

    def _departure(
        self, start: int, stop: int, step: int, aged: list[tuple[int, int, float]]
    ) -> Cut:
        items, own, media, saving, rent = self.draft.transcript.items, 0, 0, 0, 0.0
        for slot in self.draft.slots[start:stop]:
            own += slot.tokens if items[slot.at].kind in FROM_MODEL else 0
            media += items[slot.at].unread_tokens if items[slot.at].media else 0
        for _, saved, waited in aged:
            saving, rent = saving + saved, rent + saved * waited
        extra = max(own * 3 // 4 + media - ENTRY_TOKENS, 1)
        rent += extra * (self.limits.leave - step) / self.draft.tuning.patience
        return Cut(start, stop, Action.LEAVE, saving + extra, rent / (saving + extra))

    def _steps(self, run: range) -> Iterator[tuple[int, int, int]]:
        """Each step that has calls, and where its slots start and stop, with the notes that
        followed. Any other slot stands alone, as step -1.
        """
        transcript, slots = self.draft.transcript, self.draft.slots[run.start : run.stop]
        items, user = transcript.items, Kind.USER
        opens = next((s.at for s in slots if items[s.at].kind in FROM_MODEL), len(transcript))
        steps, starts = list[int](), []
        for index, slot in enumerate(slots, run.start):
            item, step = items[slot.at], transcript.step_of[slot.at]
            stays = (
                item.kind is user
                and not item.relayed
                and (
                    item.request or item.instructs or item.opaque or slot.at >= transcript.last_user
                )
            )
            if slot.form in STAND_INS or stays or step not in transcript.acted or slot.at < opens:
                step = -1
            if step < 0 or not steps or step != steps[-1]:
                steps.append(step)
                starts.append(index)
        return zip(steps, starts, [*starts[1:], run.stop], strict=True)
