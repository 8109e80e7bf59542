"""The `ecoclaw-bench` command. Each subcommand lives with its code, in a `command` module."""

import signal
import sys

import typer

from ecoclaw.errors import EcoClawError
from ecoclaw_bench.fit.command import fit
from ecoclaw_bench.live.command import run
from ecoclaw_bench.overhead.command import load, overhead
from ecoclaw_bench.replay.command import replay
from ecoclaw_bench.report.command import report

app = typer.Typer(
    help="Measure what EcoClaw saves and what it costs, through the real proxy.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for command in (replay, run, report, overhead, load, fit):
    app.command()(command)


def main() -> None:
    # End as on Ctrl-C, which also stops the proxies that were started.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        app(prog_name="ecoclaw-bench")
    except EcoClawError as error:
        sys.exit(f"ecoclaw-bench: {error}")
