"""Writing accounts in batches, behind the replies, and deleting what has been kept long enough."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict

from ecoclaw.accounts import Account, total
from ecoclaw.errors import StoreError
from ecoclaw.settings import Settings
from ecoclaw.store import Store, new_batch

log = logging.getLogger(__name__)

WRITE_SECONDS = 0.25
RETRY_SECONDS = 1.0
SWEEP_SECONDS = 30
ACTIVE_SECONDS = 900  # a session used this lately is not deleted to make room
MOST_AT_ONCE = 200
MOST_WAITING = 10_000  # while the store is down; then the oldest are dropped


class Bookkeeper:
    def __init__(self, store: Store, settings: Settings, clock: Callable[[], float]) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self._waiting: deque[Account] = deque(maxlen=MOST_WAITING)
        self._batch: tuple[list[Account], str] | None = None  # until it is known to be written
        self._troubles: dict[str, str] = {}
        self.watchers: list[Callable[[Account], None]] = []
        self._added = asyncio.Event()
        self._writing = asyncio.Lock()

    def add(self, account: Account) -> None:
        for watch in self.watchers:
            watch(account)
        self._waiting.append(account)
        self._added.set()

    async def keep_writing(self) -> None:
        while await self._added.wait():
            await asyncio.sleep(RETRY_SECONDS if self._batch else WRITE_SECONDS)
            self._added.clear()
            await asyncio.shield(self.flush())

    async def keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            await self.sweep()

    async def flush(self) -> None:
        async with self._writing:
            try:
                await self._write()
                for _ in range(0, len(self._waiting), MOST_AT_ONCE):
                    count = min(len(self._waiting), MOST_AT_ONCE)
                    self._batch = [self._waiting.popleft() for _ in range(count)], new_batch()
                    await self._write()
                self._report_once("accounts", "")
            except StoreError as error:
                self._report_once("accounts", f"accounts are not written yet: {error}")
                self._added.set()

    async def _write(self) -> None:
        if self._batch:
            await self._store.add_accounts(*self._batch)
            self._batch = None

    async def sweep(self) -> None:
        now, settings, trouble = self._clock(), self._settings, ""
        idle_before, most = now - settings.retention_days * 86_400, int(settings.max_store_mb * 1e6)
        try:
            await self._store.sweep(idle_before, most, now - ACTIVE_SECONDS)
            if await self._store.size() > most:
                trouble = "the store stays above max_store_mb, since what is left is in use"
        except StoreError as error:
            trouble = str(error)
        self._report_once("sweep", trouble)

    def _report_once(self, chore: str, trouble: str) -> None:
        if trouble and trouble != self._troubles.get(chore):
            log.warning("%s", trouble)
        self._troubles[chore] = trouble


async def report(store: Store, session: str | None = None) -> dict[str, Any]:
    """Totals for every session, or for one with each of its requests."""
    rows = await store.sessions(session=session)
    found: dict[str, Any] = {"total": total(rows), "sessions": list(map(asdict, rows))}
    if session is not None:
        found["requests"] = [asdict(account) for account in await store.accounts(session)]
    return found
