"""Writing accounts in batches, behind the replies, and deleting what has been kept long enough."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict

from ecoclaw.accounts import Account, Totals
from ecoclaw.errors import StoreError
from ecoclaw.settings import Settings
from ecoclaw.store import Store

log = logging.getLogger(__name__)

WRITE_SECONDS = 0.1
SWEEP_SECONDS = 600
MOST_WAITING = 10_000  # while the store is down; then the oldest are dropped


class Bookkeeper:
    def __init__(self, store: Store, settings: Settings, clock: Callable[[], float]) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self._waiting: deque[Account] = deque(maxlen=MOST_WAITING)
        self._added = asyncio.Event()
        self._writing = asyncio.Lock()

    def add(self, account: Account) -> None:
        self._waiting.append(account)
        self._added.set()

    async def keep_writing(self) -> None:
        while await self._added.wait():
            await asyncio.sleep(WRITE_SECONDS)
            self._added.clear()
            await asyncio.shield(self.flush())

    async def keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            await self.sweep()

    async def flush(self) -> None:
        async with self._writing:
            batch = list(self._waiting)
            self._waiting.clear()
            try:
                if batch:
                    await self._store.add_accounts(batch)
            except StoreError as error:
                log.warning("accounts are not written yet: %s", error)
                self._waiting = deque([*batch, *self._waiting], MOST_WAITING)

    async def sweep(self) -> None:
        idle_before = self._clock() - self._settings.retention_days * 86_400
        try:
            await self._store.sweep(idle_before, int(self._settings.max_store_mb * 1e6))
        except StoreError as error:
            log.warning("old sessions are not deleted yet: %s", error)


async def report(store: Store, session: str | None = None) -> dict[str, Any]:
    """Totals for every session, or for one with each of its requests."""
    rows = [asdict(row) for row in await store.sessions() if session in (None, row.session)]
    total = asdict(Totals())
    for name in total:
        if known := [row[name] for row in rows if row[name] is not None]:
            total[name] = sum(known)
    found = {"total": total, "sessions": rows}
    if session is not None:
        found["requests"] = [asdict(account) for account in await store.accounts(session)]
    return found
