"""Retries a request that the upstream refused.

A prompt that is too long is cut to fit, and thinking that belongs to another prompt is left out,
since the client's own request would fail there too. An option of ours that the refusal names is
left out. For any other refusal, the client's own request goes instead, once. If that is too long,
it is cut with as few other changes as can be, so that the client learns the real cause.

The cause is recorded only once a retry succeeds, and that retry then replaces the refused decision.
The cause is taken to be the kinds of change that this upstream has never accepted or, if there are
none, this conversation alone, which then goes untouched for a while.
"""

import asyncio
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from ecoclaw.engine.decide import Decider
from ecoclaw.engine.refusals import Refusal
from ecoclaw.protocols import markers
from ecoclaw.protocols.base import Round
from ecoclaw.sessions import caching, treatment
from ecoclaw.sessions.conversation import Conversation
from ecoclaw.sessions.known_limits import BINDS, WANTS_THINKING, WINDOW, Change, KnownLimits
from ecoclaw.sessions.request import UNKNOWN_TENANT, RequestContext
from ecoclaw.store.records import Restrictions
from ecoclaw.wire.rawjson import loads, off_loop
from ecoclaw_policies.ledger import Form

log = logging.getLogger(__name__)

MOST_MENDS = 4
FIRST_REST = 8  # requests; four times as many with each further strike
_LOADING = {Change.DEFERRAL, Change.LATE_TOOL}
_LOADING_WORDS = re.compile("defer_loading|tool_(?:reference|search|addition)|additional_tools")
_ADMITTED = (Form.WHOLE, Form.REDUCED, Form.POINTER)


@dataclass
class _Blame:
    changes: list[Change]
    named: bool  # by the refusal itself


class Retries:
    """The retry state of one request. `context` and `after` belong to the current attempt."""

    def __init__(
        self,
        asked: RequestContext,
        before: Conversation,
        after: Conversation,
        decider: Decider,
        known_limits: KnownLimits,
    ) -> None:
        self._asked, self._decider, self._known_limits = asked, decider, known_limits
        self.before, self.after, self._standing = before, after, after
        self._options = asked.terms.refuses & {Change.STREAM_OPTIONS}
        self._treatment = treatment.choose(asked)
        self._mends, self._gave_way = MOST_MENDS if self._treatment.mends else 0, False
        self._blame = _Blame([], named=False)
        self._window: int | None = None  # as a refusal has stated it
        self._binds = self._wants_thinking = False  # likewise
        self.note = ""  # for the account

    @property
    def context(self) -> RequestContext:
        terms = self.after.entry.terms
        refuses = terms.refuses - {Change.STREAM_OPTIONS} | self._options
        asked = replace(self._asked, scale=self.after.entry.scale)
        return asked.under(replace(terms, refuses=refuses))

    async def retry(self, refusal: Refusal, sent: bytes) -> bool:
        """Prepare another attempt in answer to a refusal. False if there is none."""
        terms = self.after.entry.terms
        changed = await off_loop(len(sent), _changed_fields, sent, self._asked.body)
        if Change.STREAM_OPTIONS in changed and Change.STREAM_OPTIONS in refusal.text:
            self._options = frozenset({Change.STREAM_OPTIONS})
            self._blame = _Blame([Change.STREAM_OPTIONS], named=True)
            return self.noted("stream_options, so it went without")
        if refusal.bound and await self._mend(self._unbound()):
            self._binds = refusal.shows_binding and not self._asked.binds
            return self.noted("thinking as bound to another prompt, so it was planned again")
        if refusal.wants_thinking and not self.context.wants_thinking:
            self._wants_thinking = True
            if await self._mend([replace(terms, wants_thinking=True, spoilt=False)]):
                return self.noted("a call without its thinking, so it was planned again")
        if refusal.parted and await self._mend([replace(terms, parted=self._asked.depth)]):
            return self.noted("reasoning as parted from its call, so it was left out")
        if refusal.too_long and await self._cut_to_fit(refusal, is_ours=bool(changed)):
            return self.noted("a prompt as too long, so it was cut to fit")
        names_loading = _LOADING_WORDS.search(refusal.text)
        loading = self._changes(self.after) & _LOADING if names_loading else set()
        if loading and await self._mend([replace(terms, refuses=terms.refuses | loading)]):
            self._blame = _Blame(sorted(loading), named=True)
            return self.noted("tools that are loaded later, so they were all listed")
        if self._gave_way or not changed:
            return False
        await self._give_way(refusal)
        return self.noted("our request, so the client's own went instead")

    async def accepted(self, round: Round) -> None:
        """Record what the refusals, and this reply, have shown of the upstream."""
        if (target := self._asked.target).tenant == UNKNOWN_TENANT:
            return
        self._known_limits.taken(target, self._changes(self.after))
        blame, self._blame = self._blame, _Blame([], named=False)
        for rank, change in enumerate(blame.changes, 1):
            await self._known_limits.learn(target, change, doubt=0 if blame.named else rank)
        known = self._known_limits.terms(target)
        if (self._binds or round.dropped_reasoning) and not (known.binds or self._asked.binds):
            await self._known_limits.learn(target, BINDS)
        answered_by = round.usage.answered_by.lower() if round.usage else ""
        is_deepseek = "deepseek" in answered_by and "deepseek" not in target.model.lower()
        is_new = not (known.wants_thinking or self._asked.wants_thinking)
        if is_new and (self._wants_thinking or is_deepseek):
            await self._known_limits.learn(target, WANTS_THINKING)
        window, self._window = self._window, None
        if (
            window
            and window != known.window
            and (round.usage.prompt if round.usage else 0) <= window
        ):
            await self._known_limits.learn(target, WINDOW, window=window)
        await self.keep()

    async def broke_stream(self) -> None:
        """Record a cause that the refusal named at once, since a begun stream gets no retry."""
        for change in self._blame.changes if self._blame.named else ():
            await self._known_limits.learn(self._asked.target, change)
        await self.keep()

    async def keep(self) -> None:
        """Store the current attempt as the request's decision."""
        if self.after is not self._standing:
            self._standing = self.after
            await self._decider.keep(self._asked, self.after)

    def noted(self, what: str) -> bool:
        self.note = f"the upstream refused {what}"
        log.warning("%s", self.note)
        return True

    async def _mend(self, remedies: Iterable[Restrictions]) -> bool:
        """Replan with each remedy in turn, and take the first that changes the prompt."""
        for terms in remedies if self._mends else ():
            before = Conversation() if self._gave_way else self.before
            mended = await self._decider.amend(self._asked, before, self._standing, terms)
            if _prompt(mended) != _prompt(self.after):
                self.after, self._mends = mended, self._mends - 1
                return True
        return False

    def _unbound(self) -> Iterator[Restrictions]:
        """Remedies for thinking bound to another prompt, the least destructive first."""
        terms = replace(self.after.entry.terms, binds=True)
        if not self.context.binds:
            yield terms
        if terms.as_it_came and not (terms.rest or terms.ours or self._gave_way):
            terms = replace(self._asked.terms, binds=True, ours=True)
            yield terms
        yield replace(terms, spoilt=True, adopted=False)

    async def _cut_to_fit(self, refusal: Refusal, is_ours: bool) -> bool:
        """Replan under a size limit. `is_ours` is false if the client's request was refused."""
        context, entry = self.context, self.after.entry
        tokens = (
            context.fixed_tokens(self.after.shows_recall, entry.deferred) + self.after.ledger.tokens
        )
        if not is_ours:
            tokens = context.client_tokens(self.after)
        fit = context.request.model, await asyncio.to_thread(refusal.fit, tokens)
        self._window = await asyncio.to_thread(getattr, refusal, "window") or self._window
        refuses = entry.terms.refuses | frozenset(self._blame.changes)
        terms = replace(
            entry.terms, refuses=refuses, fit=fit, untouched=False, adopted=False, rest=0
        )
        return await self._mend([terms])

    async def _give_way(self, refusal: Refusal) -> None:
        terms, target = self._standing.entry.terms, self._asked.target
        if self.before.key and self.before is not self._standing:  # it was answered
            self._known_limits.taken(target, self._changes(self.before) - {Change.STREAM_OPTIONS})
        if not (refusal.too_long or refusal.bound or self._wants_thinking):
            untried = self._known_limits.untried(target, self._changes(self.after))
            named = [change for change in untried if change in refusal.text]
            self._blame = _Blame(named or untried, bool(named))
            if not untried:
                terms = replace(
                    terms, strikes=terms.strikes + 1, rest=FIRST_REST * 4**terms.strikes
                )
        terms = replace(terms, untouched=True, spoilt=False, adopted=False)
        self.after = await self._decider.amend(self._asked, Conversation(), self._standing, terms)
        self._gave_way, self._mends = True, self._mends and MOST_MENDS

    def _changes(self, decided: Conversation) -> set[Change]:
        """The kinds of change that a decision makes to the client's request."""
        context, slots = self._asked, decided.ledger.last.slots
        asks_usage = context.request.streamed and context.history.protocol.name == "chat"
        if decided.entry.terms.as_it_came:
            asks = asks_usage and decided.entry.terms.adopted and not self._options
            return {Change.STREAM_OPTIONS} if asks else set()
        made = {
            Change.TOOL: decided.shows_recall and not decided.entry.late,
            Change.LATE_TOOL: decided.shows_recall and decided.entry.late,
            Change.DEFERRAL: bool(decided.entry.deferred),
            Change.RESULTS: any(s.form in _ADMITTED and s.text is not None for s in slots),
            Change.PREFIX: context.settings.stable_prefix and self._treatment.edits,
            Change.PAST: any(slot.form not in _ADMITTED for slot in slots),
            Change.STREAM_OPTIONS: asks_usage and not self._options,
            Change.HOUR: caching.of(context, self._treatment, decided.entry.cache).use.hour
            and markers.may_hold(context.body),
        }
        return {each for each, is_made in made.items() if is_made} - decided.entry.terms.refuses


def _prompt(decided: Conversation) -> object:
    return decided.ledger.last.head, decided.ledger.slots, decided.entry.terms.parted


def _changed_fields(sent: bytes, own: bytes) -> set[str]:
    ours, theirs = loads(sent), loads(own)
    return {name for name in ours.keys() | theirs.keys() if ours.get(name) != theirs.get(name)}
