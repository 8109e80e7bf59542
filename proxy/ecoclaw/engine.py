"""From a request body to the prompt that is sent for it. No HTTP here.

    bytes -> protocol.read -> `Situation` -> `Decider` (ledger, plan(), store) -> `Call`

Our failure is not the agent's. If a policy, the estimator or the store fails, the prompt is the
last good one followed by the new messages as they are; if even that fails, it is the client's own.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from ecoclaw import bodies, bookkeeper, identity, memories
from ecoclaw.accounts import Account
from ecoclaw.bookkeeper import Bookkeeper
from ecoclaw.call import Call
from ecoclaw.conversation import Incoming
from ecoclaw.decider import Decider, Untouchable
from ecoclaw.errors import EcoClawError, StoreError
from ecoclaw.estimation import Estimation
from ecoclaw.exchanges import Exchanges
from ecoclaw.head import read_head
from ecoclaw.ops import logs
from ecoclaw.ops.metrics import Metrics
from ecoclaw.ops.visit import VISIT
from ecoclaw.prices import Prices
from ecoclaw.protocols.base import Protocol
from ecoclaw.rawjson import HUGE_BYTES, NotJson, WrongShape
from ecoclaw.settings import Settings
from ecoclaw.situation import Situation
from ecoclaw.store import Store, open_store
from ecoclaw.threads import Threads
from ecoclaw_policies import embeddings, tokens

log = logging.getLogger(__name__)

UNKNOWN_TENANT = "?"  # could be anyone, so nothing is stored or looked up for it


class Engine:
    def __init__(
        self, settings: Settings, store: Store, clock: Callable[[], float], metrics: Metrics
    ) -> None:
        self.settings, self.store, self.clock, self.metrics = settings, store, clock, metrics
        self.books = Bookkeeper(store, settings, clock)
        self.books.watchers.append(self._watch)
        self._prices = Prices(settings)
        self._chains = identity.Chains()
        self._exchanges = Exchanges(store, clock)
        self._threads = Threads(store)
        self._estimation = Estimation(settings, store, self.books, clock)
        self._memories = memories.Memories(store)
        self._decider = Decider(store, self._exchanges, self._estimation, self._memories)

    @classmethod
    @asynccontextmanager
    async def running(
        cls,
        settings: Settings,
        clock: Callable[[], float] = time.time,
        metrics: Metrics | None = None,
    ) -> AsyncIterator[Engine]:
        if settings.recall_model:
            _load_embeddings(settings.recall_model)
        engine = cls(settings, await open_store(settings), clock, metrics or Metrics())
        tokens.encoding()  # loaded now, so that no request waits for it
        engine._prices.of("")
        await engine.books.sweep()
        chores = [engine.books.keep_writing(), engine.books.keep_sweeping()]
        tasks = [asyncio.create_task(chore) for chore in chores]
        try:
            yield engine
        finally:
            for task in tasks:
                task.cancel()
            await engine._estimation.close()
            await engine.books.flush()
            await engine.store.aclose()

    async def report(self, session: str | None = None) -> dict[str, Any]:
        await self.books.flush()
        return await bookkeeper.report(self.store, session)

    async def prepare(
        self, protocol: Protocol, body: bytes, tenant: str = "", memory_key: str | None = None
    ) -> Call | None:
        """None means: forward `body` as it is. Raises `NotJson`, or `RecursionError`."""
        if tenant == UNKNOWN_TENANT:
            self.count_untouched(tenant, "fell back: no tenant is known without the store", 1)
            return None
        began = time.perf_counter()
        try:
            return await self._call(await self._situation(protocol, body, tenant, memory_key))
        except (WrongShape, Untouchable) as reason:
            self.count_untouched(tenant, f"forwarded as it came: {reason}")
        except (NotJson, RecursionError):
            raise
        except Exception as error:  # noqa: BLE001 (the second fallback described above)
            self.count_untouched(tenant, _logged(error), fallbacks=1)
        finally:
            self.metrics.added(seconds := time.perf_counter() - began)
            if visit := VISIT.get():
                visit.added_seconds = seconds
        return None

    async def preview(
        self, protocol: Protocol, body: bytes, tenant: str = "", memory_key: str | None = None
    ) -> Call | None:
        """As `prepare`, for a request that only counts tokens: nothing is stored or booked."""
        try:
            situation = await self._situation(protocol, body, tenant, memory_key)
            before, after = await self._decider.preview(situation)
            return Call(situation, before, after, self._exchanges, self._threads, self.books, "")
        except (WrongShape, Untouchable, NotJson, RecursionError):
            return None
        except Exception as error:  # noqa: BLE001 (the second fallback described above)
            _logged(error)
            return None

    def count_untouched(self, tenant: str, note: str, fallbacks: int = 0) -> None:
        now = self.clock()
        session = identity.loose_session(tenant, now)
        account = Account(time=now, tenant=tenant, session=session, model="", note=note)
        account.requests, account.fallbacks = 1, fallbacks
        self.books.add(account)

    def _watch(self, account: Account) -> None:
        self.metrics.account(account)
        if account.requests and (visit := VISIT.get()):
            visit.account = account

    async def _situation(
        self, protocol: Protocol, body: bytes, tenant: str, memory_key: str | None
    ) -> Situation:
        assess = partial(self._assess, protocol, body, tenant, memory_key)
        is_light = bodies.unread(body) < bodies.QUICK_BYTES
        situation = assess() if is_light else await asyncio.to_thread(assess)
        return memories.scoped(await self._threads.resumed(situation))

    def _assess(
        self, protocol: Protocol, body: bytes, tenant: str, memory_key: str | None
    ) -> Situation:
        request, settings = protocol.read(body), self.settings
        if not request.messages:
            raise Untouchable("it has no history")
        scope = f"{tenant}/observed" if settings.mode == "observe" else tenant
        key = settings.memory_key if memory_key is None else memory_key
        if key := key if settings.memory and settings.mode != "observe" else "":
            scope += f"\0{key}"  # a decision holds memories, so no other key may share it
        incoming = Incoming(protocol, request, self._chains.of(scope, protocol, request))
        head, price = read_head(request, settings.stable_prefix), self._prices.of(request.model)
        return Situation(
            body, incoming, head, price, settings, tenant, self.clock(), memory_key=key
        )

    async def _call(self, situation: Situation) -> Call:
        failure = ""
        try:
            before, after = await self._decider.decide(situation)
        except (WrongShape, Untouchable):
            raise
        except Exception as error:  # noqa: BLE001 (the first fallback described above)
            failure = _logged(error)
            before, after = await self._decider.carry_on(situation, failure)
        keepers = self._exchanges, self._threads, self.books
        call = partial(Call, situation, before, after, *keepers, failure, self._memories)
        return call() if len(situation.body) < HUGE_BYTES else await asyncio.to_thread(call)


def _load_embeddings(model: str) -> None:
    try:
        embeddings.load(model)
    except embeddings.Unavailable as error:
        raise EcoClawError(str(error)) from None


def _logged(error: Exception) -> str:
    """Another's message may quote the prompt, so only its type and its place are given."""
    failure = f"fell back: {error if isinstance(error, StoreError) else logs.place(error)}"
    log.warning("%s", failure)
    return failure
