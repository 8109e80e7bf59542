import asyncio
from contextlib import aclosing
from typing import Annotated

import typer

from ecoclaw.cli.flags import STORE, with_settings
from ecoclaw.errors import EcoClawError
from ecoclaw.settings import Settings
from ecoclaw.store import open_store


@with_settings(*STORE)
def purge(
    settings: Settings,
    session: Annotated[str | None, typer.Argument(help="As `ecoclaw stats` lists it.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Delete every session.")] = False,
) -> None:
    """Delete what is stored of one session, or of all."""
    if bool(session) == everything:
        raise EcoClawError("name one session, or give --all")
    count = asyncio.run(_purge(settings, session or None))
    if session and not count:
        raise EcoClawError(f"there is no session {session}; `ecoclaw stats` lists them")
    print(f"Deleted {count} session{'' if count == 1 else 's'}.")


async def _purge(settings: Settings, session: str | None) -> int:
    async with aclosing(await open_store(settings)) as store:
        return await store.purge(session)
