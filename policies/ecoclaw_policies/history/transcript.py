"""The protocol-neutral conversation: a flat list of items, grouped into steps and turns.

A **step** is one reply of the model with the results of its calls; it stays or goes as a whole.
Code that the provider runs may pause for results many times, and all of that is one step.
A **turn** is what the user wrote and all that follows until they write again.
"""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, groupby, takewhile

import xxhash
from msgspec import Struct, field
from msgspec.structs import astuple, replace

from ecoclaw_policies.history import calls, harness, prose, relayed, roles
from ecoclaw_policies.history.item import FROM_MODEL, NOT_RUN, Item, Kind
from ecoclaw_policies.history.open_calls import OpenCalls


class Transcript(Struct):
    """Items with their structure, which is worked out once, as each arrives."""

    items: list[Item] = field(default_factory=list)
    step_of: list[int] = field(default_factory=list)  # replies begun, up to each position
    turn_of: list[int] = field(default_factory=list)
    turns: list[int] = field(default_factory=list)  # where each starts
    call_of: dict[int, int] = field(default_factory=dict)  # from a result's position to its call's
    result_of: dict[int, int] = field(default_factory=dict)
    late: set[int] = field(default_factory=set)  # results after a call's first, or after its step
    pending: set[int] = field(default_factory=set)  # past calls whose last result is still to come
    unpaired: set[int] = field(default_factory=set)  # steps that hold half of an exchange
    programs: set[int] = field(default_factory=set)  # steps in which running code made calls
    opaque: set[int] = field(default_factory=set)  # steps that recall could not give back
    acted: set[int] = field(default_factory=set)  # steps that have calls
    # From a tool's images or files to their call, and from a provider's search to None:
    attachments: dict[int, int | None] = field(default_factory=dict)
    guides: dict[int, str] = field(default_factory=dict)  # plans and skills, each with its kind
    answers: dict[int, str] = field(default_factory=dict)  # the user's words, in or beside results
    refers: dict[int, int] = field(default_factory=dict)  # from "unchanged" to the earlier result
    # From a result to the last one of a like call:
    repeats: dict[int, int] = field(default_factory=dict)
    recalls: list[int] = field(default_factory=list)  # the steps that asked for one
    ours: list[int] = field(default_factory=list)  # the positions for which `is_ours` holds
    written: dict[int, Item] = field(default_factory=dict)  # the calls in the model's text
    last_user: int = -1
    open_turn: int = -1  # the first of the running tool loop, which a user may speak without ending
    signed: bool = False
    reasoned: bool = False
    _returned: dict[tuple[str, bytes], int] = field(default_factory=dict)  # by call: its result
    _answered: dict[int, int] = field(default_factory=dict)  # by a call's gist: the last result
    _changed: dict[tuple[str, ...], int] = field(default_factory=dict)  # by files: the last edit
    _waiting: OpenCalls = field(default_factory=OpenCalls)
    _calls: dict[str, int] = field(default_factory=dict)  # by id: the last call that had it
    _started: set[str] = field(default_factory=set)  # what the provider is still running
    _captions: set[str] = field(default_factory=set)  # of images that followed a result
    _openings: Counter[str] = field(default_factory=Counter)  # of likely results in prose
    _remarks: set[str] = field(default_factory=set)  # found in those results
    _step_end: int = 0
    # Before each position, as far as `size` has needed them. Shared, so never changed in place:
    _tokens_before: array[int] = field(default_factory=lambda: array("q", [0]))

    def __len__(self) -> int:
        return len(self.items)

    @property
    def steps(self) -> int:
        return self.step_of[-1] if self.items else 0

    @property
    def calls_in_prose(self) -> bool:
        """Whether this is an agent that writes its calls as text, and no chat."""
        return 3 * len(self.written) > self.steps

    @property
    def between_turns(self) -> bool:
        """Whether the user or the harness has spoken last, with no tool round left open."""
        if not self.turns or self.last_user < self._step_end:
            return False
        return self._step_end == 0 or self.items[self._step_end - 1].kind is not Kind.RESULT

    @property
    def answered_turn(self) -> int:
        """The turn in which the model last spoke, or -1."""
        return self.turn_of[self._step_end - 1] if self._step_end else -1

    def opens_turn(self, position: int) -> bool:
        """Whether this is a turn's first item."""
        before = self.turn_of[position - 1] if position else -1
        return position < len(self) and self.turn_of[position] > before

    def reply(self, turn: int) -> int | None:
        """The position of the prose with which a turn ended, if it did."""
        span = self.span(turn)
        step = self.step_of[span[-1]]
        last = takewhile(lambda at: self.step_of[at] == step, reversed(span))
        said = (at for at in last if self.items[at].kind is Kind.PROSE and self.items[at].text)
        return None if step in self.acted else next(said, None)

    def span(self, turn: int) -> range:
        stop = self.turns[turn + 1] if turn + 1 < len(self.turns) else len(self.items)
        return range(self.turns[turn], stop)

    def size(self, span: range) -> int:
        """The tokens of the items in `span`."""
        if span.stop >= len(sums := self._tokens_before):
            new = (item.tokens for item in self.items[len(sums) - 1 :])
            sums = self._tokens_before = sums[:-1] + array("q", accumulate(new, initial=sums[-1]))
        return sums[span.stop] - sums[span.start]

    def request(self, span: range) -> str:
        """The first thing that the user wrote in `span`."""
        return next(filter(None, (self.items[at].request for at in span)), "")

    def is_answer(self, position: int) -> bool:
        """Whether this is the prose with which a turn ended."""
        following = self.turn_of[position + 1 : position + 2]
        return self.items[position].kind is Kind.PROSE and following > [self.turn_of[position]]

    def call(self, position: int) -> Item | None:
        """The call that the item at `position` is, or answers."""
        item = self.action(self.call_of.get(position, position))
        return item if item.kind is Kind.CALL else None

    def action(self, position: int) -> Item:
        """The item at `position` or, if that is text with a call in it, the call."""
        return self.written.get(position) or self.items[position]

    def is_ours(self, position: int) -> bool:
        """Whether this is a recall, a recall's result, or our answer to a withheld call."""
        call = self.call(position)
        return call is not None and (
            call.is_recall or self.items[position].text.startswith(NOT_RUN)
        )

    def handle(self, start: int, stop: int | None = None) -> str:
        """The id of an item or a span: digits, for few tokens, in one word, to be copied whole."""
        number = xxhash.xxh3_64_intdigest(self.items[start].digest, seed=start) % 10**9
        return f"e{number:09}" + ("" if stop is None else f"x{stop - start}")

    def extended(self, items: Iterable[Item]) -> Transcript:
        parts = astuple(self)
        longer = Transcript(*[part.copy() if hasattr(part, "copy") else part for part in parts])
        for is_users, group in groupby(items, lambda item: item.kind is Kind.USER):
            run = list(group)
            if is_users and longer._relays(run):
                run = [replace(item, relayed=True) for item in run]
            for item in run:
                longer._add(item)
        return longer

    def _relays(self, run: list[Item]) -> bool:
        """Whether these next items in the user's role belong to the result before them."""
        last = len(self) - 1
        if last not in self.call_of or self.written or (caption := relayed.caption(run)) is None:
            return False
        known = caption in self._captions or (not caption and self.is_ours(last))
        self._captions.add(caption)
        return known

    def _add(self, item: Item) -> None:
        position, step = len(self.items), self.steps
        if item.kind in FROM_MODEL and self._step_is_over():
            self._close()
            step += 1
        if item.relayed:
            if item.media:
                self.attachments[position] = self.call_of[self._step_end - 1]
        elif item.kind is Kind.USER and self._is_prose_result(item):
            item = self._add_prose_result(replace(item, kind=Kind.RESULT, in_prose=True), step)
        elif item.kind is Kind.USER:
            self._add_user(item, step)
        elif item.kind is not Kind.SYSTEM:
            item = self._add_to_step(item, step)
        self.items.append(item)
        self.step_of.append(step)
        self.turn_of.append(len(self.turns) - 1)
        if self.is_ours(position):
            self.ours.append(position)
        if item.kind is Kind.USER and not item.relayed:
            self.last_user = position

    def _step_is_over(self) -> bool:
        """Whether the model's next item would begin a new step."""
        if self._started:
            return False
        if not self.items or self.items[-1].kind not in FROM_MODEL:
            return True
        return bool(self.items[-1].ends) and self.steps in self.acted and not self._waiting

    def _add_user(self, item: Item, step: int) -> None:
        if self._started or (self.items and self.items[-1].in_prose):
            self.unpaired.add(step)
            self._started = set()
        position, call = len(self.items), self.call(self._step_end - 1) if self._step_end else None
        if call and not item.instructs and roles.is_loaded_text(call, item.text):
            self.guides[position] = f"text of {call.plain}"
        if words := harness.interjections(item.text):
            self.answers[position] = words
        answered = not self.turns or self.turns[-1] < self._step_end
        if answered and (item.request or item.opaque):
            self._close()
            lead_in = len(self.items) - self._step_end  # harness text belongs with what it precedes
            self.turn_of[self._step_end :] = [len(self.turns)] * lead_in
            if not self.turns or self.items[self._step_end - 1].kind is not Kind.RESULT:
                self.open_turn = len(self.turns)
            self.turns.append(self._step_end)

    def _is_prose_result(self, item: Item) -> bool:
        """Whether a user item is, or goes on with, the result of a call in the model's text.

        The first part of such a result enters that call in `written`.
        """
        if self._calls or not self.items or item.instructs:
            return False
        if self.items[-1].in_prose:
            return True
        reply = takewhile(lambda at: self.items[at].kind in FROM_MODEL, reversed(range(len(self))))
        said = [at for at in reply if self.items[at].kind is Kind.PROSE]
        text = "".join(self.items[at].text for at in reversed(said))  # a stream leaves it in pieces
        if not (item.text and (call := prose.call_in(text))):
            return False
        if is_result := prose.is_result(call, item.text, self._openings):
            self.written[said[0]] = Item(Kind.CALL, call.arguments, tool=call.tool)
        self._openings[prose.opening(item.text)] += prose.is_likely_result(call, item.text)
        return is_result

    def _add_prose_result(self, part: Item, step: int) -> Item:
        """Add one part of a result: a heading, output, the harness's notes or the user's words."""
        position, (at, call) = len(self.items), next(reversed(self.written.items()))
        self._step_end = position + 1
        self.acted.add(step)
        if call.effect is calls.Effect.CHANGE:
            self._changed[tuple(call.files)] = at
        if part.media and not (self.answers and self.step_of[max(self.answers)] == step):
            self.attachments[position] = at
        elif part.opaque:  # it may be the user's
            self.opaque.add(step)
        if not (words := harness.without_blocks(part.text)):
            return part
        if (earlier := self.result_of.get(at)) and prose.is_heading(self.items[earlier].text):
            del self.call_of[earlier]
        elif earlier and not self._openings[prose.opening(part.text) or "none"]:
            self.answers[position] = words
            return part
        self.call_of[position], self.result_of[at] = at, position
        if prose.is_heading(part.text):
            return part
        self._add_roles(call, part)
        if len(words) > prose.LONG_RESULT and prose.acts_once(call.tool, call.text):
            self.guides[position] = f"result {position}"
        if remarks := prose.remarks(part.text, self._remarks):
            self._remarks.update(remarks)
            self.answers.setdefault(position, "\n".join(remarks))
        return part

    def _add_to_step(self, item: Item, step: int) -> Item:
        """Returns the item, which for a result may have learnt from its call that code reads it."""
        position = len(self.items)
        self._step_end = position + 1
        self.signed |= item.signed
        self.reasoned |= item.signed or item.reasoned or item.thought or item.kind is Kind.REASONING
        if item.kind is Kind.CALL:
            self._waiting.add(item, position)
            self._calls[item.call_id] = position
            self.acted.add(step)
            self.recalls += [step] * item.is_recall
            if item.effect is calls.Effect.CHANGE:
                self._changed[tuple(item.files)] = position
        elif item.kind is Kind.RESULT:
            item = self._add_result(item, step)
        if item.searched or (item.media and item.kind is Kind.RESULT):
            self.attachments[position] = self.call_of.get(position)
        elif item.opaque and not (item.kind is Kind.REASONING or item.thought or item.about):
            self.opaque.add(step)
        self._follow_provider(item, step)
        return item

    def _add_result(self, result: Item, step: int) -> Item:
        position, call = len(self.items), self._waiting.answer(result)
        if call is None:
            if not result.call_id or (call := self._calls.get(result.call_id)) is None:
                self.unpaired.add(step)
                return result
            self.late.add(position)
        self.call_of[position], self.result_of[call] = call, position
        (self.pending.add if result.running else self.pending.discard)(call)
        if self.items[call].for_code:
            return replace(result, for_code=True)
        self._add_roles(self.items[call], result)
        return result

    def _follow_provider(self, item: Item, step: int) -> None:
        """Track what the provider runs. A part that comes without its start can never leave."""
        if item.for_code:
            self.programs.add(step)
        if (item.for_code or item.ends) and not self._started:
            self.unpaired.add(step)
        self._started.discard(item.ends)
        if item.starts:
            self._started.add(item.starts)

    def _add_roles(self, call: Item, result: Item) -> None:
        position, key = len(self.items), (call.tool, call.digest)
        if call.is_recall:
            return
        gist = calls.gist(call.tool, call.text)
        if gist in self._answered and position not in self.late:
            self.repeats[position] = self._answered[gist]
        self._answered[gist] = position
        if kind := roles.guide_kind(call, result):
            self.guides[position] = kind
        if words := roles.users_words(call, result):
            self.answers[position] = words
        earlier = self._returned.get(key)
        repeats = earlier and roles.refers_back(call, result, self.items[earlier])
        if earlier and repeats and self._changed.get(tuple(call.files), 0) < earlier:
            self.refers[position] = earlier
        else:
            self._returned[key] = position

    def _close(self) -> None:
        self.pending.update(self._waiting.positions())
        self._waiting = OpenCalls()
