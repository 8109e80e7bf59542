"""The `ecoclaw-bench` command. Each subcommand lives with its code, in a `command` module."""

import signal

from ecoclaw.cli import shell
from ecoclaw_bench.fit.command import fit
from ecoclaw_bench.live.command import run
from ecoclaw_bench.overhead.command import load, overhead
from ecoclaw_bench.replay.command import replay
from ecoclaw_bench.report.command import report

app = shell.commands("Measure what EcoClaw saves and what it costs, through the real proxy.")
for command in (replay, run, report, overhead, load, fit):
    shell.add(app, command)


def main() -> None:
    # End as on Ctrl-C, which also stops the proxies that were started.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    shell.start(app, "ecoclaw-bench")
