"""The `ecoclaw-bench` command. Each subcommand lives with its code, in a `command` module."""

import sys

import typer

from ecoclaw.errors import EcoClawError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _about() -> None:
    """Measure what EcoClaw saves and what it costs, through the real proxy."""


def main() -> None:
    try:
        app(prog_name="ecoclaw-bench")
    except EcoClawError as error:
        sys.exit(f"ecoclaw-bench: {error}")
