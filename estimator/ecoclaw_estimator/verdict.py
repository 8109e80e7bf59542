"""What an estimator is given, and what it answers."""

from enum import StrEnum

from msgspec import Struct


class Call(Struct, frozen=True):
    tool: str
    arguments: str  # the argument values as plain text, one a line


class Step(Struct, frozen=True):
    """One reply of the model, and what its calls returned."""

    said: str = ""
    calls: tuple[Call, ...] = ()
    results: tuple[str, ...] = ()


class Turn(Struct, frozen=True):
    """What the user wrote, less any harness text, and all that followed until they wrote again."""

    request: str
    steps: tuple[Step, ...] = ()

    @property
    def reply(self) -> str:
        """The last thing that the model said."""
        return next((step.said for step in reversed(self.steps) if step.said), "")


class State(StrEnum):
    ACTIVE = "active"
    COMPLETED = "completed"
    EVICTABLE = "evictable"  # an estimator says this only in the coupled ablation


class Task(Struct, frozen=True):
    turns: tuple[int, ...]  # ascending; a task that the user returned to has gaps
    state: State
    evidence: str = ""  # why it is in that state, for a person to read


class Instruction(Struct, frozen=True):
    """A sentence, verbatim, that is meant to outlive the task in which the user wrote it."""

    turn: int
    text: str


class Verdict(Struct, frozen=True):
    """The state of the first `turns` turns. Each is in one task; tasks are oldest first.

    Verdicts are stored: a field may be added, with a default, but never renamed or removed.
    """

    turns: int = 0
    tasks: tuple[Task, ...] = ()
    instructions: tuple[Instruction, ...] = ()
    settled: bool = True  # if not, the newest turn deserves another look as its steps arrive
    breaks: tuple[float, ...] = ()  # for each turn, the chance that it left the task before it
