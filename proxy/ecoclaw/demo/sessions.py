"""The demo's tasks as recorded runs, for replay."""

import tempfile
from pathlib import Path

from ecoclaw.demo import workspace
from ecoclaw.demo.script import MODEL, SYSTEM, TASKS, Task, reply
from ecoclaw.demo.tools import TOOLS, Json, results


def recorded(seed: int) -> list[Json]:
    """One run for each task, in Chat Completions form. One seed always gives the same runs."""
    with tempfile.TemporaryDirectory(prefix="ecoclaw-demo-") as folder:
        workspace.generate(Path(folder), seed)
        return [
            {
                "id": f"{task.name}-{seed}",
                "model": MODEL,
                "tools": TOOLS,
                "messages": _record(task, Path(folder)),
            }
            for task in TASKS
        ]


def _record(task: Task, root: Path) -> list[Json]:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task.request}]
    while messages[-1]["role"] != "assistant":
        message = reply(messages, TOOLS)
        messages += [message, *results(root, message)]
    return messages
