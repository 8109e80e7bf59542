"""Memory across sessions: each answered turn is stored under its tenant and key, and read back
when a user speaks in another conversation. A failure here costs the memory and nothing else.
"""

import asyncio
import logging
from dataclasses import replace
from typing import NamedTuple

import msgspec
from cachetools import LRUCache

from ecoclaw import identity
from ecoclaw.conversation import Conversation
from ecoclaw.errors import StoreError
from ecoclaw.ops import logs
from ecoclaw.protocols.base import Round
from ecoclaw.situation import Situation
from ecoclaw.store import Memory, Store
from ecoclaw_policies.transcript import Item, Kind
from ecoclaw_policies.work import Work

log = logging.getLogger(__name__)

SEARCHED = 1_000  # the newest memories of a key
THREADS = 256  # replies after which `_Held` is known


class _Held(NamedTuple):
    """What a request no longer brings when the provider holds its history."""

    turn: tuple[Item, ...] = ()  # the request and the calls of a turn that is still open
    notes: str = ""


def decode(memory: Memory) -> Work:
    return msgspec.json.decode(memory.value, type=Work)


def scoped(situation: Situation) -> Situation:
    """Two keys that continue one reply of the provider's must not share a decision either."""
    if not (situation.thread and situation.memory_key):
        return situation
    incoming, scope = situation.incoming, f"{situation.thread.key.hex()}\0{situation.memory_key}"
    chain = identity.Chains().of(scope, incoming.protocol, incoming.request)
    return replace(situation, incoming=replace(incoming, chain=chain))


class Memories:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._held = LRUCache[tuple[str, str, str], _Held](THREADS)

    async def find(self, situation: Situation) -> list[Work]:
        """The work of other conversations, oldest first."""
        try:
            stored = await self._store.memories(situation.tenant, situation.memory_key, SEARCHED)
            works = list(map(decode, reversed(stored)))
        except (StoreError, msgspec.DecodeError) as error:
            log.warning("memories could not be read: %s", error)
            return []
        if thread := situation.thread:
            shown = self._before(situation).notes
            return [w for w in works if w.session != thread.link.session and w.id not in shown]
        own = set(map(_id, situation.incoming.chain.links))
        return [work for work in works if work.id not in own]

    async def keep(self, situation: Situation, asked: Conversation, round: Round) -> bool:
        """Store the turn, if this round answers it. False if that failed."""
        try:
            before = self._before(situation)
            work, held = await asyncio.to_thread(_heard, situation, asked, round, before)
            tenant, key = situation.tenant, situation.memory_key
            if situation.request.stored or situation.request.conversation:
                self._held[tenant, key, round.id] = held
            if work:
                value = msgspec.json.encode(work)
                await self._store.remember(tenant, key, work.id, work.time, value)
        except Exception as error:  # noqa: BLE001 (the fallback described above)
            cause = error if isinstance(error, StoreError) else logs.place(error)
            log.warning("a memory is not stored: %s", cause)
            return False
        return True

    def _before(self, situation: Situation) -> _Held:
        if not situation.thread:
            return _Held()
        reply = (situation.tenant, situation.memory_key, situation.thread.link.id)
        return self._held.get(reply, _Held())


def _heard(
    situation: Situation, asked: Conversation, round: Round, before: _Held
) -> tuple[Work | None, _Held]:
    transcript, parse = asked.transcript, situation.incoming.protocol.parse
    reply = [item for message in round.messages for item in parse(message)]
    turn = transcript.items[transcript.turns[-1] :] if transcript.turns else list(before.turn)
    turn = [item for item in turn + reply if item.kind is Kind.CALL or item.request]
    notes = before.notes + "".join(slot.note for slot in asked.ledger.slots)
    answered = {item.call_id for item in reply if item.kind is Kind.RESULT}
    if any(item.kind is Kind.CALL and item.call_id not in answered for item in reply):
        return None, _Held(tuple(turn), notes)
    outcome = "\n".join(item.text for item in reply if item.kind is Kind.PROSE)
    id = _id(situation.incoming.chain.links[-1])
    work = Work.of(id, situation.time, asked.entry.session, turn, outcome)
    return work if work.request and work.outcome else None, _Held((), notes)


def _id(link: bytes) -> str:
    """A memory is named after the history that was answered, which a retry repeats."""
    return link[:6].hex()
