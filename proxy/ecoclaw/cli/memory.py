import asyncio
import json
from contextlib import aclosing
from typing import Annotated

import msgspec
import typer

from ecoclaw.cli.flags import STORE, with_settings
from ecoclaw.errors import EcoClawError
from ecoclaw.settings import Settings
from ecoclaw.store import Memory, open_store

SHOWN = 70  # characters of a request

app = typer.Typer(help="List or delete what `serve --memory` has kept.", no_args_is_help=True)

_Key = Annotated[str | None, typer.Argument(help="A user or project, as its requests name it.")]
_Tenant = Annotated[
    str, typer.Option("--tenant", help="If there are several: as `ecoclaw stats --json` lists it.")
]


@app.command("list")
@with_settings(*STORE)
def list_memories(
    settings: Settings,
    key: _Key = None,
    of_tenant: _Tenant = "",
    as_json: Annotated[bool, typer.Option("--json", help="Print each in full, as JSON.")] = False,
) -> None:
    """Show memories, newest first."""
    from ecoclaw.memories import decode

    found = [(m.scope, decode(m)) for m in asyncio.run(_memories(settings, of_tenant, key))]
    if as_json:
        print(json.dumps([{"key": k, **msgspec.to_builtins(work)} for k, work in found], indent=2))
    elif not found:
        print("No memories. If the proxy has several tenants, name one with --tenant.")
    else:
        for name, work in found:
            request = "".join(c if c.isprintable() else " " for c in work.request[:SHOWN])
            print(name, work.id, work.day, request, sep="  ")


@app.command()
@with_settings(*STORE)
def forget(
    settings: Settings,
    key: _Key = None,
    id: Annotated[str | None, typer.Argument(help="One memory of that key.")] = None,
    of_tenant: _Tenant = "",
    everything: Annotated[bool, typer.Option("--all", help="Every key of the tenant.")] = False,
) -> None:
    """Delete one memory, those of a key, or those of a tenant."""
    if (key is not None) == everything:
        raise EcoClawError("name a key, or a key and an id, or else give --all")
    count = asyncio.run(_forget(settings, of_tenant, key, id))
    if not count and not everything:
        raise EcoClawError("there is no such memory; `ecoclaw memory list` gives keys and ids")
    print(f"Deleted {count} {'memory' if count == 1 else 'memories'}.")


async def _memories(settings: Settings, tenant: str, key: str | None) -> list[Memory]:
    async with aclosing(await open_store(settings)) as store:
        return await store.memories(tenant, key)


async def _forget(settings: Settings, tenant: str, key: str | None, id: str | None) -> int:
    async with aclosing(await open_store(settings)) as store:
        return await store.forget(tenant, key, id)
