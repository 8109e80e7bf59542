"""Tool output and whole tasks of a realistic size."""

import functools
from random import Random

from ecoclaw.demo.sessions import recorded
from support.dialogue import user

WORDS = ("anchor", "bridge", "cobalt", "dune", "ember", "fjord", "grove", "heron", "inlet", "jade")


def log(lines, seed=0):
    """A log in which every line is different."""
    random = Random(seed)
    return "".join(
        f"{n:05} {' '.join(random.choices(WORDS, k=5))} {random.getrandbits(24):06x}\n"
        for n in range(1, lines + 1)
    )


def oversized(seed=0):
    """Too long to be shown whole."""
    return log(2500, seed)


def line(text, number):
    return text.split("\n")[number - 1]


@functools.cache
def tasks():
    """Unrelated tasks by name, each a list of messages from the request to the answer."""
    found = {}
    for run in recorded(0):
        _, request, *rest = run["messages"]
        # Said outright, so that no test of the proxy turns on a close call of the estimator.
        found[run["id"].removesuffix("-0")] = [user(f"New task: {request['content']}"), *rest]
    return found


def task(name):
    return tasks()[name]


def bulk_of(name):
    """The largest file that a task reads."""
    calls = [call for message in task(name) for call in message.get("tool_calls", ())]
    reads = {call["id"] for call in calls if call["function"]["name"] == "read_file"}
    return max((m["content"] for m in task(name) if m.get("tool_call_id") in reads), key=len)


def trace_of(name):
    """Text that is in the prompt for as long as the task is there in full."""
    return bulk_of(name)[1000:2000]
