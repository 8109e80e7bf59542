"""`PromptDraft`: the prompt while it is being planned, with the edits that policies share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import xxhash
from msgspec.structs import replace
from propcache.api import cached_property

from ecoclaw_estimator import Verdict
from ecoclaw_policies.history import calls, steps
from ecoclaw_policies.history.item import FRAMING_TOKENS, Kind, utf8
from ecoclaw_policies.history.script import script
from ecoclaw_policies.history.transcript import Transcript
from ecoclaw_policies.ledger import STAND_INS, Form, Removal, Sign, Slot, positions_shown, size
from ecoclaw_policies.policy import (
    NOTHING_CUSTOM,
    Custom,
    NeedsReasoning,
    Policy,
    RequestFacts,
    Tuning,
)
from ecoclaw_policies.text import tokens

SUBJECT = 80  # characters
CALL_TOKENS = 25  # of the call of ours that a record answers
SIGN_STEPS = 60  # for how long a sign of harm counts
WIDEST_MARGIN = 4
GAP = "[… text that stayed in the prompt, or had left it earlier, is not shown here]\n"


class NeedsThread(Exception):
    """A rewrite is too slow for the event loop, so plan again in a thread."""


@dataclass
class PromptDraft:
    transcript: Transcript
    policy: Policy
    tuning: Tuning
    facts: RequestFacts
    verdict: Verdict
    slots: list[Slot]
    cached: int  # how many of the slots the provider has seen and still remembers
    removals: list[Removal] = field(default_factory=list)
    originals: dict[str, str] = field(default_factory=dict)
    days: tuple[tuple[int, int], ...] = ()
    custom: Custom = NOTHING_CUSTOM
    signs: tuple[Sign, ...] = ()
    hurried: bool = False

    @property
    def tokens(self) -> int:
        return self.facts.fixed_tokens + size(self.slots)

    @cached_property
    def limit(self) -> int | None:
        """The most tokens that the prompt may have, by our own count."""
        limits = filter(None, (self.policy.max_prompt_tokens, self.facts.window))
        return min((int(limit / self.facts.scale) for limit in limits), default=None)

    def exceeds(self, tokens: int) -> bool:
        return self.limit is not None and tokens > self.limit

    @cached_property
    def margin(self) -> float:
        """A factor, from 1 up, by which more stays whole after recent signs of harm."""
        now = self.transcript.steps
        lately = len({sign.step for sign in self.signs if now - sign.step < SIGN_STEPS})
        return min(1 + lately / 2, WIDEST_MARGIN)

    @property
    def caution(self) -> float:
        """A factor by which outlines keep more: after signs, recalls, or where less stays whole."""
        lately = sum(self.transcript.steps - step < 150 for step in self.transcript.recalls)
        recalls = 1 + self.tuning.caution * min(lately, 10)
        return self.margin * recalls / self.facts.cache.cheapness

    @cached_property
    def openings(self) -> set[int]:
        """The turns with which a task begins."""
        return {0, *(task.turns[0] for task in self.verdict.tasks)}

    @cached_property
    def followed_up(self) -> set[int]:
        """The turns of tasks that have more than one."""
        return {turn for task in self.verdict.tasks if len(task.turns) > 1 for turn in task.turns}

    @cached_property
    def standing(self) -> dict[int, list[str]]:
        """The standing instructions, by the turn that gave them."""
        given: dict[int, list[str]] = {}
        for each in self.verdict.instructions:
            given.setdefault(each.turn, []).append(each.text)
        return given

    def text(self, slot: Slot) -> str:
        """What the model reads in this slot."""
        return slot.shown(self.transcript.items[slot.at].plain)

    def view(self, slots: Iterable[Slot]) -> str:
        return "\n".join(map(self.text, slots))

    def protects(self, position: int) -> bool:
        tools, files = self.policy.protect_tools, self.policy.protect_files
        call = self.transcript.call(position) if tools or files else None
        return call is not None and calls.is_protected(call.tool, call.text, tools, files)

    def may_call(self, turn: int, first: bool = False) -> bool:
        """Whether we may insert a recall call in this turn, or as its `first` step."""
        transcript = self.transcript
        needs_reasoning = self.facts.needs_reasoning if transcript.reasoned else NeedsReasoning.NONE
        if turn < transcript.open_turn:
            return self.facts.can_recall and needs_reasoning < NeedsReasoning.ALL
        return self.facts.can_recall and needs_reasoning < (
            NeedsReasoning.FIRST if first else NeedsReasoning.OPEN_TURN
        )

    def shortened(self, position: int, form: Form, text: str, reason: str) -> Slot:
        item = self.transcript.items[position]
        slot = Slot(position, item.tokens_as(text), form, text)
        self._store(self.transcript.handle(position), item.text, reason, item.tokens, slot)
        return slot

    def record(self, span: range, form: Form, text: str, reason: str, gone: list[Slot]) -> Slot:
        """A slot that stands for `span`. Stores the originals that no earlier record has."""
        framing = FRAMING_TOKENS + CALL_TOKENS * (form is Form.RECORD)
        slot = Slot(span.start, tokens.count(text) + framing, form, text, span.stop)
        leaving = positions_shown(gone)
        handle = self.transcript.handle(span.start, span.stop)
        self._store(handle, self._original(span, leaving), reason, size(gone), slot)
        return slot

    def _original(self, span: range, leaving: set[int]) -> str:
        """The items that are `leaving`, with a line for each run of `span` that is not."""
        parts = []
        for leaves, run in groupby(span if leaving else (), leaving.__contains__):
            text = script(self.transcript, run)
            parts.append(text if leaves else GAP * bool(text))
        return "".join(parts)

    def noted(self, slot: Slot, note: str = "", excerpts: str = "") -> Slot:
        added = sum(tokens.count("\n\n" + text) for text in (note, excerpts) if text)
        note, excerpts = note or slot.note, excerpts or slot.excerpts
        return replace(slot, tokens=slot.tokens + added, note=note, excerpts=excerpts)

    def signed(self) -> list[int]:
        """The slots that hold reasoning which any earlier change would make invalid."""
        facts, transcript = self.facts, self.transcript
        if not (facts.binds and (transcript.reasoned if facts.drops else transcript.signed)):
            return []
        return [
            index
            for index, slot in enumerate(self.slots)
            if (
                (item := transcript.items[slot.at]).signed
                or (facts.drops and item.kind is Kind.REASONING)
            )
            and not (slot.form in STAND_INS or slot.bare or slot.void)
        ]

    def drop_thinking(self, indexes: Sequence[int]) -> None:
        """Leave out the thinking in these of the `signed` slots. Later slots may move up.

        What the provider drops by itself is still sent, since it refuses the next item without it.
        """
        for index in reversed(indexes):
            slot = self.slots[index]
            if self.facts.drops:
                self.slots[index] = replace(slot, tokens=0, void=True)
            elif self.transcript.items[slot.at].kind is Kind.REASONING:
                del self.slots[index]
            else:
                self.slots[index] = replace(slot, bare=True)

    def _store(self, handle: str, original: str, reason: str, before: int, slot: Slot) -> None:
        digest = xxhash.xxh3_128_hexdigest(utf8(original))
        self.originals[digest] = original
        call = None if slot.stop else self.transcript.call(slot.at)
        subject, shown = steps.attempt(call, SUBJECT) if call else "", slot.text or ""
        self.removals.append(Removal(handle, digest, reason, before, slot.tokens, shown, subject))


def span_of(slots: list[Slot]) -> range:
    return range(min(slot.at for slot in slots), max(slot.stop or slot.at + 1 for slot in slots))
