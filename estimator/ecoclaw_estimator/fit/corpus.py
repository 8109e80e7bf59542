"""Recorded runs as sessions of turns, with what is known about their boundaries."""

import gzip
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ecoclaw_estimator.verdict import Call, Step, Turn

SESSION_RUNS = 23
SESSION_CHARS = 1_000_000  # about 250,000 tokens
HELD_OUT_SESSIONS = 2
QUIET_STEPS = 5

_HARNESS = re.compile(
    r"<(system-reminder|environment_context|turn_aborted|(?:local-)?command-[\w-]+)>.*?</\1>"
    r"|\[Request interrupted[^\]]*\]",
    re.DOTALL,
)
_WORD = re.compile(r"\w[\w./@#-]{4,}\w", re.ASCII)
_DISTINCTIVE = re.compile(r"[\d_/]|[a-z][A-Z]|\w\.\w")


@dataclass
class Run:
    turns: list[Turn]
    # Whether a boundary belongs before each turn. None: harmless, on too little evidence.
    labels: list[bool | None]

    @property
    def size(self) -> int:
        return sum(len(text) for turn in self.turns for text, _ in _texts(turn))


@dataclass
class Session:
    runs: list[Run] = field(default_factory=list)

    @property
    def turns(self) -> list[Turn]:
        return [turn for run in self.runs for turn in run.turns]

    @property
    def labels(self) -> list[bool | None]:
        return [label for run in self.runs for label in run.labels]


@dataclass
class Recording:
    name: str
    held_out: list[Session]
    fitted: list[Session]


def read(path: Path) -> Recording:
    """One file. Each line is a whole session if its name starts with `natural`, else one task."""
    natural = path.name.startswith("natural")
    runs = [
        Run(turns, _by_quotation(turns) if natural else [True, *[False] * (len(turns) - 1)])
        for turns in _records(path)
        if turns
    ]
    sessions = [Session([run]) for run in runs] if natural else _chain(runs)
    held = min(HELD_OUT_SESSIONS, len(sessions) - 1)
    return Recording(path.name.split(".")[0], sessions[:held], sessions[held:])


def _records(path: Path) -> Iterator[list[Turn]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as lines:
        try:
            yield from (_turns(json.loads(line)["messages"]) for line in lines if line.strip())
        except (ValueError, LookupError, TypeError, AttributeError, EOFError) as error:
            raise ValueError(f"{path} is not JSON Lines of runs with `messages`: {error}") from None


def _chain(runs: Iterable[Run]) -> list[Session]:
    sessions: list[Session] = []
    size = 0
    for run in runs:
        size += run.size
        if not sessions or len(sessions[-1].runs) == SESSION_RUNS or size > SESSION_CHARS:
            sessions.append(Session())
            size = run.size
        sessions[-1].runs.append(run)
    return sessions


def _turns(messages: Sequence[dict[str, Any]]) -> list[Turn]:
    turns: list[tuple[list[str], list[tuple[str, tuple[Call, ...], list[str]]]]] = []
    for message in messages:
        role, text = message["role"], message.get("content") or ""
        if isinstance(text, list):
            text = "\n".join(part.get("text", "") for part in text)
        if role == "user" and (text := _HARNESS.sub("", text).strip()):
            if not turns or turns[-1][1]:
                turns.append(([], []))
            turns[-1][0].append(text)
        elif role == "assistant" and turns:
            turns[-1][1].append((text, tuple(map(_call, message.get("tool_calls") or [])), []))
        elif role == "tool" and turns and turns[-1][1]:
            turns[-1][1][-1][2].append(text)
    return [
        Turn("\n".join(asked), tuple(Step(said, calls, tuple(got)) for said, calls, got in steps))
        for asked, steps in turns
    ]


def _call(call: dict[str, Any]) -> Call:
    name, arguments = call["function"]["name"], call["function"]["arguments"]
    try:
        return Call(name, "\n".join(_values(json.loads(arguments))))
    except ValueError:
        return Call(name, arguments)


def _values(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif value is not None:
        yield str(value)


def _texts(turn: Turn) -> Iterator[tuple[str, bool]]:
    """Each text of a turn in order, and whether the model wrote it."""
    yield turn.request, False
    for step in turn.steps:
        yield "\n".join([step.said, *(call.arguments for call in step.calls)]), True
        yield "\n".join(step.results), False


def _by_quotation(turns: Sequence[Turn]) -> list[bool | None]:
    """A boundary is harmful if the model later quotes something last seen before it.

    What the model was first to write, it can write again, so that does not count.
    """
    harmful: set[int] = set()
    last_seen: dict[str, int] = {}
    invented: set[str] = set()
    for index, turn in enumerate(turns):
        for text, by_model in _texts(turn):
            for word in filter(_DISTINCTIVE.search, set(_WORD.findall(text))):
                if by_model and word not in last_seen and not index:
                    invented.add(word)
                elif by_model and word not in invented:
                    harmful.update(range(last_seen.get(word, index) + 1, index + 1))
                last_seen[word] = index
    return [True] + [
        False if index in harmful else len(turns[index].steps) >= QUIET_STEPS or None
        for index in range(1, len(turns))
    ]
