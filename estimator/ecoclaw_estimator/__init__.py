"""Digests of turns in, task states out. Knows no wire format and no eviction."""

from ecoclaw_estimator.verdict import Call, Instruction, State, Step, Task, Turn, Verdict

__all__ = ["Call", "Instruction", "State", "Step", "Task", "Turn", "Verdict"]
