"""The `ecoclaw` command. Each subcommand is one file, and imports what it needs when it runs."""

import sys

import typer

from ecoclaw.cli import demo, doctor, memory, purge, run, serve, stats
from ecoclaw.errors import EcoClawError

app = typer.Typer(
    help="Make an LLM agent's long sessions cheap, with nothing lost.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for command in (serve.serve, demo.demo, stats.stats, doctor.doctor, purge.purge):
    app.command()(command)
app.command(context_settings=run.OWN_OPTIONS_FIRST)(run.run)
app.add_typer(memory.app, name="memory")


def main() -> None:
    try:
        app(prog_name="ecoclaw")
    except EcoClawError as error:
        sys.exit(f"ecoclaw: {error}")
