"""The default store: one SQLite file, used from one thread so that the event loop never waits."""

from __future__ import annotations

import asyncio
import os
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from msgspec.structs import astuple

from ecoclaw.accounts import Account, Totals
from ecoclaw.errors import StoreError
from ecoclaw.store.base import Owner, Record, SessionTotals

T = TypeVar("T")

FILE = "ecoclaw.db"
VERSION = 1
BUSY_SECONDS = 2.0
KEYS_AT_ONCE = 500
ACCOUNT_BYTES = 200  # about what a row of accounts takes

_COLUMNS = Account.__struct_fields__
_SUMS = ", ".join(f"sum({name}) AS {name}" for name in Totals.__struct_fields__)
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS sessions (
    id TEXT PRIMARY KEY, tenant TEXT NOT NULL, last_used REAL NOT NULL, bytes INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS records (
    key BLOB PRIMARY KEY, session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    kind TEXT NOT NULL, value BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS accounts (
    {", ".join(_COLUMNS)}, FOREIGN KEY (session) REFERENCES sessions ON DELETE CASCADE);
CREATE INDEX IF NOT EXISTS records_by_session ON records (session);
CREATE INDEX IF NOT EXISTS accounts_by_session ON accounts (session);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_TOUCH = """
INSERT INTO sessions VALUES (?, ?, ?, ?) ON CONFLICT (id)
DO UPDATE SET last_used = max(last_used, excluded.last_used), bytes = bytes + excluded.bytes
"""
_SWEEP = """
DELETE FROM sessions WHERE last_used < ? OR id IN (
    SELECT id FROM (SELECT id, sum(bytes) OVER (ORDER BY last_used DESC) AS filled FROM sessions)
    WHERE filled > ?)
"""


class SqliteStore:
    _db: sqlite3.Connection

    def __init__(self, path: Path) -> None:
        self.location = str(path)
        self._thread = ThreadPoolExecutor(1, "ecoclaw-store")

    @classmethod
    async def open(cls, folder: Path) -> SqliteStore:
        store = cls(folder / FILE)
        await store._run(store._connect)
        return store

    def _connect(self) -> None:
        path = Path(self.location)
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():  # closing a second descriptor would drop this process's locks
                os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        except OSError as error:
            raise StoreError(
                f"cannot write to the state folder {path.parent}: {error.strerror}."
                " Choose another with --state-dir."
            ) from None
        self._db = db = sqlite3.connect(path, timeout=BUSY_SECONDS)
        db.row_factory = sqlite3.Row
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise StoreError(
                f"{path} has format {version}, from a newer ecoclaw. Upgrade this one."
            )
        if not version:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON"):
            db.execute(f"PRAGMA {pragma}")
        db.execute("PRAGMA secure_delete = ON")
        if not version:
            db.executescript(_SCHEMA)

    async def _run(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except sqlite3.Error as error:
            raise StoreError(f"cannot use the store {self.location}: {error}") from None

    async def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        def work() -> dict[bytes, bytes]:
            found: dict[bytes, bytes] = {}
            for start in range(0, len(keys), KEYS_AT_ONCE):
                some = keys[start : start + KEYS_AT_ONCE]
                query = f"SELECT key, value FROM records WHERE key IN ({_marks(len(some))})"
                found.update(self._db.execute(query, some))
            return found

        return await self._run(work)

    async def put(self, owner: Owner, records: Sequence[Record], now: float) -> set[bytes]:
        def work() -> set[bytes]:
            insert = "INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?)"
            size = sum(len(record.value) for record in records)
            with self._db as db:
                db.execute(_TOUCH, (owner.session, owner.tenant, now, size))
                return {
                    key
                    for key, kind, value in records
                    if not db.execute(insert, (key, owner.session, kind, value)).rowcount
                }

        return await self._run(work)

    async def add_accounts(self, accounts: Sequence[Account]) -> None:
        def work() -> None:
            insert = (
                f"INSERT INTO accounts ({', '.join(_COLUMNS)}) VALUES ({_marks(len(_COLUMNS))})"
            )
            with self._db as db:
                db.executemany(
                    _TOUCH, [(a.session, a.tenant, a.time, ACCOUNT_BYTES) for a in accounts]
                )
                db.executemany(insert, map(astuple, accounts))

        await self._run(work)

    async def accounts(self, session: str) -> list[Account]:
        query = "SELECT * FROM accounts WHERE session = ? ORDER BY time, rowid"
        return await self._run(lambda: [Account(**r) for r in self._db.execute(query, (session,))])

    async def sessions(self) -> list[SessionTotals]:
        query = f"""
            SELECT session, max(tenant) AS tenant,
                max(CASE WHEN requests THEN model ELSE '' END) AS model,
                min(time) AS started, max(time) AS last_used, {_SUMS}
            FROM accounts GROUP BY session ORDER BY last_used DESC"""
        return await self._run(lambda: [SessionTotals(**row) for row in self._db.execute(query)])

    async def purge(self, session: str | None = None) -> int:
        return await self._delete("DELETE FROM sessions WHERE id = coalesce(?, id)", (session,))

    async def sweep(self, idle_before: float, most_bytes: int) -> int:
        return await self._delete(_SWEEP, (idle_before, most_bytes))

    async def _delete(self, statement: str, values: tuple[object, ...]) -> int:
        def work() -> int:
            with self._db as db:
                count = db.execute(statement, values).rowcount
            if count:  # so that the text is gone from the files too
                db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
            return count

        return await self._run(work)

    async def aclose(self) -> None:
        await self._run(self._db.close)
        self._thread.shutdown()


def _marks(count: int) -> str:
    return ", ".join("?" * count)
