"""Hidden recall exchanges. The client never sees one, so it is put back in every later prompt, in
the place of the reply that the client did see.
"""

import logging
from collections.abc import Callable, Iterable

from cachetools import LRUCache

from ecoclaw import records
from ecoclaw.conversation import Conversation, Incoming
from ecoclaw.errors import StoreError
from ecoclaw.identity import reply_digest
from ecoclaw.records import Exchange
from ecoclaw.store import Owner, Record, Store
from ecoclaw_policies.transcript import Item

log = logging.getLogger(__name__)

REMEMBERED = 64  # for when the store is down


class Exchanges:
    def __init__(self, store: Store, clock: Callable[[], float]) -> None:
        self._store, self._clock = store, clock
        self._recent = LRUCache[bytes, Exchange](REMEMBERED)

    async def keep(
        self, owner: Owner, asked: Conversation, items: Iterable[Item], exchange: Exchange
    ) -> bool:
        """False if the store would not take it."""
        key = asked.key + reply_digest(items)
        self._recent[key] = exchange
        record = Record(key, "exchange", records.encode(exchange))
        try:
            await self._store.put(owner, [record], self._clock())
        except StoreError as error:
            log.warning("a recall is remembered but not stored: %s", error)
            return False
        return True

    async def find(
        self, known: Conversation, incoming: Incoming, from_memory: bool
    ) -> Exchange | None:
        """The exchange behind the reply that follows `known`, if there was one."""
        reply = incoming.reply(known.depth) if known.entry.offered else []
        if not reply:
            return None
        key = known.key + reply_digest(item for items in reply for item in items)
        if not from_memory and (stored := await self._store.get([key])):
            return records.decode(stored[key], Exchange)
        return self._recent.get(key)
