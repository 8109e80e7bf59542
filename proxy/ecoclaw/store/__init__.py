"""Where decisions, originals and accounts are kept."""

from ecoclaw.settings import Settings
from ecoclaw.store.base import Owner, Record, SessionTotals, Store
from ecoclaw.store.sqlite import SqliteStore

__all__ = ["Owner", "Record", "SessionTotals", "Store", "open_store"]


async def open_store(settings: Settings) -> Store:
    return await SqliteStore.open(settings.state_dir)
