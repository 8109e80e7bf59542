"""What the demo's user asks for, and how its scripted model goes about each request.

The calls are fixed, but the answers are not: each is copied from the prompt that the model was
sent. If the proxy were to lose a fact, the answer would change.
"""

import json
import re
from dataclasses import dataclass

from ecoclaw.demo.tools import Json

MODEL = "gpt-5.1"  # whose prices apply
RECALL = "ecoclaw_recall"
SYSTEM = """\
You maintain the back end of a small shop. Look before you edit, and check what you changed.
Keep answers short, and quote figures exactly as you found them.
"""

Call = tuple[str, dict[str, str]]


@dataclass(frozen=True)
class Task:
    name: str
    request: str
    steps: list[list[Call]]  # the calls of one step are made together
    evidence: str  # a pattern for the fact that the answer needs
    answer: str
    query: str  # what to recall if that fact is out of view


def _read(path: str) -> Call:
    return "read_file", {"path": path}


def _edit(path: str, old: str, new: str) -> Call:
    return "edit_file", {"path": path, "old": old, "new": new}


def _shell(command: str) -> Call:
    return "shell", {"command": command}


TASKS = [
    Task(
        "failed-deploy",
        "Why did last night's deploy fail? See logs/deploy.log, then delete that file.",
        [[_shell("grep ERROR logs")], [_read("logs/deploy.log")], [_shell("rm logs/deploy.log")]],
        r"ERROR (migration \d+) timed out",
        "The deploy failed because {} timed out on a table lock. I deleted the log.",
        "timed out",
    ),
    Task(
        "vat-rounding",
        "VAT is a cent short on some receipts. Fix billing/tax.py so that checks/vat.py passes.",
        [
            [_shell("python checks/vat.py")],
            [_read("billing/tax.py"), _read("checks/vat.py")],
            [_edit("billing/tax.py", "cents * 23 // 100", "(cents * 23 + 50) // 100")],
            [_shell("python checks/vat.py")],
        ],
        r"(\d+ passed, 0 failed)",
        "Fixed: VAT now rounds to the nearest cent. {}.",
        "0 failed",
    ),
    Task(
        "chargeback",
        "The bank reports a chargeback. Find the order in data/orders.csv.",
        [[_read("data/orders.csv")], [_shell("grep chargeback data")]],
        r"(\d+),(\w+),([\d.]+),chargeback",
        "The chargeback is order {}, from {}, for {} euros.",
        "chargeback",
    ),
    Task(
        "rename",
        "Rename grab_units to reserve_units everywhere under stock/.",
        [
            [_shell("grep grab_units stock")],
            [_read("stock/reserve.py"), _read("stock/restock.py")],
            [_edit("stock/reserve.py", "grab_units", "reserve_units")],
            [_edit("stock/restock.py", "grab_units", "reserve_units")],
            [_shell("grep reserve_units stock")],
        ],
        r"(stock/restock.py:\d+):spare = reserve_units",
        "Renamed the function and its one caller, at {}.",
        "spare = reserve_units",
    ),
    Task(
        "licences",
        "Legal wants to know whether anything in vendor/packages.json is copyleft.",
        [[_read("vendor/packages.json")], [_shell("grep GPL vendor")]],
        r'"name": ?"([\w-]+)",[^}]*"licence": ?"AGPL',
        "One package is: {} is under AGPL-3.0.",
        "AGPL",
    ),
    Task(
        "free-delivery",
        "What does site/shipping.html promise customers about free delivery?",
        [[_shell("grep Delivery site")], [_read("site/shipping.html")]],
        r"free above (\d+) euros",
        "The page promises free delivery above {} euros.",
        "free above",
    ),
    Task(
        "newsletter-queue",
        "The newsletter goes out slowly. Give its queue twelve workers in ops/queues.toml.",
        [
            [_read("ops/queues.toml")],
            [_edit("ops/queues.toml", "workers = 1\n", "workers = 12\n")],
            [_shell("grep 'workers = 12' ops")],
        ],
        r"(ops/queues.toml:\d+):workers = 12",
        "Done: the newsletter queue has twelve workers, at {}.",
        "workers = 12",
    ),
    Task(
        "translation",
        "One Portuguese string in locale/pt.po has no translation. Please fill it in.",
        [
            [_read("locale/pt.po")],
            [_edit("locale/pt.po", 'msgstr ""', 'msgstr "Obrigado"')],
            [_shell("grep Obrigado locale")],
        ],
        r"(locale/pt.po:\d+):msgstr",
        'Done: "Thank you" is now "Obrigado", at {}.',
        "Obrigado",
    ),
    Task(
        "primary-keys",
        "Does every table in db/schema.sql have a primary key?",
        [[_shell("grep CREATE db")], [_read("db/schema.sql")]],
        r"CREATE TABLE (\w+) \(path TEXT\)",
        "All but one: {} has none.",
        "path TEXT",
    ),
]

# Only the first task's log held this, and the agent has deleted that file.
FOLLOW_UP = Task(
    "snapshot",
    "We have to roll back. What was the database snapshot called?",
    [],
    r"saved as (snap-\w+)",
    "Restore {}.",
    "snapshot saved",
)


def reply(messages: list[Json], tools: list[Json]) -> Json:
    """The next assistant message: a scripted step, a recall if one is needed, or the answer."""
    start = max(n for n, message in enumerate(messages) if message["role"] == "user")
    task = next(task for task in [*TASKS, FOLLOW_UP] if task.request in messages[start]["content"])
    step = sum(message["role"] == "assistant" for message in messages[start:])
    if step < len(task.steps):
        return _calling(task, step, task.steps[step])
    for message in reversed(messages):
        if found := re.search(task.evidence, message.get("content") or ""):
            return {"role": "assistant", "content": task.answer.format(*found.groups())}
    if step == len(task.steps) and any(tool["function"]["name"] == RECALL for tool in tools):
        return _calling(task, step, [(RECALL, {"query": task.query})])
    return {"role": "assistant", "content": "I cannot find that."}


def _calling(task: Task, step: int, calls: list[Call]) -> Json:
    tool_calls = [
        {
            "id": f"call_{task.name}_{step}_{number}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for number, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}
