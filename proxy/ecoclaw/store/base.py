"""The seam between the proxy and a database: write-once records, and accounts, by session."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from ecoclaw.accounts import Account, Totals


class Owner(NamedTuple):
    tenant: str
    session: str


class Record(NamedTuple):
    key: bytes
    kind: Literal["entry", "original", "exchange", "verdict"]
    value: bytes


class SessionTotals(Totals, kw_only=True):
    session: str
    tenant: str
    model: str
    started: float
    last_used: float


class Store(Protocol):
    """Every method raises `StoreError`, and nothing else, when the database fails."""

    location: str  # for people to read, so without a password

    async def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]: ...

    async def put(self, owner: Owner, records: Sequence[Record], now: float) -> set[bytes]:
        """Store all or nothing. The first value for a key wins: returns the keys that had one."""

    async def add_accounts(self, accounts: Sequence[Account]) -> None: ...

    async def accounts(self, session: str) -> list[Account]:
        """Oldest first."""

    async def sessions(self) -> list[SessionTotals]:
        """Most recently used first."""

    async def purge(self, session: str | None = None) -> int:
        """Delete one session, or all. Returns how many went."""

    async def sweep(self, idle_before: float, most_bytes: int) -> int:
        """Delete idle sessions, then the longest idle until the rest fit. Returns how many."""

    async def aclose(self) -> None: ...
