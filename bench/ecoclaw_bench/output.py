"""What every measuring command does alike: warnings, progress, its tables and results.json."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from rich.console import Console
from rich.progress import Progress

from ecoclaw.errors import EcoClawError
from ecoclaw_bench.live.results import FILE as RESULTS
from ecoclaw_bench.report import render
from ecoclaw_bench.report.document import Document

Out = Annotated[Path | None, typer.Option(metavar="DIR", help=f"Write {RESULTS} here.")]


def warn(text: str) -> None:
    typer.echo(f"warning: {text}", err=True)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    console = Console(stderr=True)
    hidden = not console.is_terminal
    with Progress(console=console, transient=True, refresh_per_second=2, disable=hidden) as bar:
        task = bar.add_task(title, total=total)
        yield lambda: bar.advance(task)


def prepare(folder: Path | None) -> None:
    """Fail before the work, not after it."""
    try:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EcoClawError(f"cannot make the folder {folder}: {error.strerror}") from None
    if folder and _kind(folder / RESULTS) == "live":
        raise EcoClawError(f"{folder} holds a live run, which was paid for; choose another --out")


def _kind(file: Path) -> object:
    try:
        return msgspec.json.decode(file.read_bytes(), type=dict).get("kind")
    except (OSError, msgspec.DecodeError):
        return None


def write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise EcoClawError(f"cannot write {path}: {error.strerror}") from None


def finish(results: msgspec.Struct, document: Document, folder: Path | None) -> None:
    render.terminal(document)
    if folder:
        write(folder / RESULTS, msgspec.json.encode(results).decode() + "\n")
        print(f"Wrote {folder / RESULTS}. For charts: ecoclaw-bench report {folder}")
