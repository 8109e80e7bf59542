import asyncio
import json
from contextlib import aclosing
from datetime import datetime
from typing import Annotated, Any

import typer

from ecoclaw.bookkeeper import report
from ecoclaw.cli.flags import STORE, with_settings
from ecoclaw.errors import EcoClawError
from ecoclaw.settings import Settings
from ecoclaw.store import open_store

NEWEST = 20
_COUNTS = ("received", "sent", "cached")


@with_settings(*STORE)
def stats(
    settings: Settings,
    session: Annotated[str | None, typer.Argument(help="Show this session's requests.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
) -> None:
    """Show what was saved, net of cache misses, recall and the estimator."""
    found = asyncio.run(_report(settings, session))
    if session and not found["sessions"]:
        raise EcoClawError(f"there is no session {session}; `ecoclaw stats` lists them")
    if as_json:
        print(json.dumps(found, indent=2))
    elif not found["sessions"]:
        print("No requests yet. Run `ecoclaw serve`, and point OPENAI_BASE_URL at it.")
    else:
        _print(found["requests"] if session else found["sessions"][:NEWEST], found["total"])


async def _report(settings: Settings, session: str | None) -> dict[str, Any]:
    async with aclosing(await open_store(settings)) as store:
        return await report(store, session)


def _print(rows: list[dict[str, Any]], total: dict[str, Any]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    by_request = "note" in rows[0]
    figures = (Column(name, justify="right", no_wrap=True) for name in (*_COUNTS, "saved"))
    first = Column("time" if by_request else "session", no_wrap=True)
    table = Table(first, *figures, "note" if by_request else "model", box=box.SIMPLE_HEAD)
    for row in rows:
        label = f"{datetime.fromtimestamp(row['time']):%H:%M:%S}" if by_request else row["session"]
        counts = (f"{row[f'{name}_tokens']:,}" for name in _COUNTS)
        table.add_row(
            label, *counts, _money(row["saved_dollars"]), Text(row.get("note", row["model"]))
        )
    Console().print(table, summary(total), markup=False, highlight=False)


def summary(total: dict[str, Any]) -> str:
    saved = "Would have saved" if total["observed"] else "Saved"
    share = total["saved_tokens"] / max(total["received_tokens"], 1)
    money = "no price is known for this model (set input_price)"
    if total["direct_dollars"]:
        money = f"{_money(total['saved_dollars'])} of {_money(total['direct_dollars'])}"
        money += f" ({total['saved_dollars'] / total['direct_dollars']:.0%})"
    return (
        f"{saved}, net: {total['saved_tokens']:,} of {total['received_tokens']:,} tokens"
        f" ({share:.0%}); {money}.\n"
        f"{total['requests']:,} requests, {total['checkpoints']:,} checkpoints,"
        f" {total['cache_misses']:,} unexpected cache misses, {total['fallbacks']:,} fallbacks.\n"
        f"{total['recalls']:,} recalls took {total['recall_tokens']:,} tokens,"
        f" and the estimator {total['estimator_tokens']:,}."
    )


def _money(dollars: float | None) -> str:
    return "-" if dollars is None else f"{'-' if dollars < 0 else ''}${abs(dollars):,.4f}"
