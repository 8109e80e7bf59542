"""Deciding a request's prompt once: what is decided already is replayed, and what is new is stored
before it is used.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ecoclaw import identity, records
from ecoclaw.bodies import QUICK_BYTES
from ecoclaw.conversation import Conversation
from ecoclaw.dashboard.titles import openings
from ecoclaw.estimation import Estimation
from ecoclaw.exchanges import Exchanges
from ecoclaw.ledgers import Ledgers
from ecoclaw.memories import Memories
from ecoclaw.ops.visit import VISIT
from ecoclaw.records import Entry, Exchange, Pending
from ecoclaw.situation import Situation
from ecoclaw.store import Owner, Record, Store
from ecoclaw_estimator import Verdict
from ecoclaw_policies.plan import plan
from ecoclaw_policies.work import Work

HELD_UPSTREAM = "the provider holds the history, so nothing is evicted"
RACES = 4  # how often to look again after another request has committed first


class Untouchable(Exception):
    """The request has to go as it came."""


@dataclass
class _Basis:
    """What a new decision is made from."""

    situation: Situation
    known: Conversation
    key: bytes
    exchange: Exchange | None
    verdict: Verdict
    pending: Pending | None
    works: Sequence[Work] = ()

    @property
    def owner(self) -> Owner:
        situation = self.situation
        if situation.one_shot:
            return Owner(situation.tenant, identity.loose_session(situation.tenant, situation.time))
        session = self.known.entry.session or (situation.thread and situation.thread.link.session)
        return Owner(situation.tenant, session or identity.digest(self.key, size=8).hex())

    @property
    def is_light(self) -> bool:
        """Whether to plan on the event loop. A thread costs more than most plans do, and is only
        for the sake of other requests.
        """
        situation, visit = self.situation, VISIT.get()
        new = sum(map(len, situation.request.messages[self.known.depth :]))
        alone = visit is not None and visit.load.requests == 1
        return alone and new < QUICK_BYTES and not situation.settings.recall_model

    @cached_property
    def grown(self) -> Conversation:
        return self.known.extended(self.situation.incoming, self.situation.depth, self.exchange)


class Decider:
    """Each method returns the conversation as it was last decided, and as it is decided now."""

    def __init__(
        self, store: Store, exchanges: Exchanges, estimation: Estimation, memories: Memories
    ) -> None:
        self._memories = memories
        self._ledgers = Ledgers(store)
        self._exchanges = exchanges
        self._estimation = estimation

    async def decide(self, situation: Situation) -> tuple[Conversation, Conversation]:
        if situation.one_shot:
            basis = _Basis(situation, Conversation(), b"", None, Verdict(), None)
            return basis.known, await asyncio.to_thread(self._plan, basis, "a one-shot call")
        for attempt in range(RACES):
            may_guess = attempt == 0 and not self._estimation.is_remote
            known, key, premise = await self._ledgers.find(
                situation.incoming, situation.head, may_guess
            )
            if known.depth == situation.depth:
                return await self._repeated(situation, known)
            basis = await self._basis(situation, known, key)
            if self._estimation.is_remote and not situation.thread:
                grown = await asyncio.to_thread(getattr, basis, "grown")
                basis.verdict, basis.pending = await self._estimation.remotely(
                    basis.owner, key, grown.transcript, basis.verdict, basis.pending
                )
            decided = (
                self._plan(basis) if basis.is_light else await asyncio.to_thread(self._plan, basis)
            )
            if await self._ledgers.commit(basis.owner, decided, premise):
                break
        return known, decided

    async def preview(self, situation: Situation) -> tuple[Conversation, Conversation]:
        """Decide as `decide` would, but store nothing and ask no model."""
        if situation.one_shot:
            return await self.decide(situation)
        known, key, _ = await self._ledgers.find(situation.incoming, situation.head)
        if known.depth == situation.depth:
            return known, known
        return known, await asyncio.to_thread(self._plan, await self._basis(situation, known, key))

    async def carry_on(self, situation: Situation, why: str) -> tuple[Conversation, Conversation]:
        """Decide from memory, and cut nothing. The next commit stores this decision too."""
        known, head = self._ledgers.remembered(situation.incoming, situation.head), situation.head
        if known.depth == situation.depth:
            return known, known
        key = situation.incoming.chain.keys(situation.depth, head.digest, head.variant)[1]
        basis = await self._basis(situation, known, key, from_memory=True)
        return known, self._ledgers.remember(await asyncio.to_thread(self._plan, basis, why))

    async def _repeated(
        self, situation: Situation, known: Conversation
    ) -> tuple[Conversation, Conversation]:
        """A session that opens as an old one did must get today's memories, not that one's."""
        goes_on = known.entry.parent or situation.incoming.chain.replied or situation.thread
        if situation.memory_key and not goes_on:
            basis = await self._basis(situation, Conversation(), known.key)
            afresh = await asyncio.to_thread(self._plan, basis)
            new, old = afresh.ledger.slots, known.ledger.slots
            if new != old and len(new) == len(old):  # or the old one's sequels would not fit it
                return basis.known, await self._ledgers.overwrite(afresh)
        return known, known

    async def _basis(
        self, situation: Situation, known: Conversation, key: bytes, from_memory: bool = False
    ) -> _Basis:
        exchange = await self._exchanges.find(known, situation.incoming, from_memory)
        basis = _Basis(situation, known, key, exchange, known.ledger.verdict, known.entry.pending)
        if situation.memory_key and not from_memory:
            grown = await asyncio.to_thread(getattr, basis, "grown")
            if grown.transcript.last_user >= len(known.transcript):
                basis.works = await self._memories.find(situation)
        return basis

    def _plan(self, basis: _Basis, no_cuts: str = "") -> Conversation:
        situation, known, grown = basis.situation, basis.known, basis.grown
        verdict = basis.verdict
        if not no_cuts:
            verdict = self._estimation.locally(grown.transcript, verdict)
        occasion = situation.occasion(known, no_cuts)
        if basis.exchange and not basis.exchange.messages and grown.transcript.between_turns:
            occasion = replace(occasion, unseen=True)
        held = HELD_UPSTREAM if situation.thread else ""
        planned = plan(
            grown.transcript, known.ledger, verdict, situation.settings, occasion, held, basis.works
        )
        if planned is None:
            raise Untouchable("its open thinking is signed over a prompt that was not ours")
        entry = Entry(
            session=basis.owner.session,
            parent=known.key,
            depth=situation.depth,
            variant=situation.head.variant,
            decision=planned.decision,
            client_head=situation.head.client_digest,
            offered=occasion.can_recall,
            exchange=basis.exchange,
            pending=basis.pending,
            turns=openings(grown.transcript, len(known.transcript.turns)),
        )
        new = [records.original(entry.session, *each) for each in planned.originals.items()]
        new.append(Record(basis.key, "entry", records.encode(entry)))
        return replace(grown.decided(basis.key, entry), unsaved=(*known.unsaved, *new))
