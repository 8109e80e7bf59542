"""Chooses, within a budget, the calls to keep because they show files that are being edited."""

import math
from collections.abc import Collection

from msgspec import Struct

from ecoclaw_policies.draft import PromptDraft
from ecoclaw_policies.eviction import tasks
from ecoclaw_policies.history.failures import is_failure
from ecoclaw_policies.history.files import file_name
from ecoclaw_policies.history.item import Kind
from ecoclaw_policies.ledger import Form

SHARE = 0.25  # of the running tasks' history: the most that stays for their files

# In recorded sessions, the odds that a file is about to be edited fall about as 1 / (idle steps +
# 10), and are several times lower for a file that has only been read.
IDLE_OFFSET = 10
ONLY_READ = 4
OWN_AGE = 0.2  # how much a call's own age counts, beside its file's idle steps
HIGHEST_COST = 150  # as `_FileCall.cost` gives it: 1,000 tokens of a file edited 115 steps ago


class _FileCall(Struct, frozen=True):
    at: int
    result: int
    tokens: int  # of both
    wait: float  # about how many steps until it is needed

    @property
    def cost(self) -> float:
        """Size counts for less than it takes, since a long text is also likelier to be needed."""
        return self.wait * math.sqrt(self.tokens / 1_000)


def positions(draft: PromptDraft, finished: Collection[int], room: int) -> set[int]:
    """Of the calls and results that stay whole. `finished` are the turns of ended tasks."""
    if not draft.policy.ageing:
        return set()
    scale = draft.margin * draft.facts.cache.cheapness
    budget = min(draft.tuning.working_tokens, SHARE * tasks.running_tokens(draft, finished))
    found, room = set[int](), min(round(budget * scale), room)
    for call in sorted(_file_calls(draft, finished), key=lambda call: call.cost):
        if call.tokens <= room and call.cost <= HIGHEST_COST * scale:
            found |= {call.at, call.result}
            room -= call.tokens
    return found


def _file_calls(draft: PromptDraft, finished: Collection[int]) -> list[_FileCall]:
    """For each file that a running task has named: its newest whole read or write that is still
    shown, and the reads and edits since.
    """
    transcript, items, now = draft.transcript, draft.transcript.items, draft.transcript.steps
    shown = {s.at: s.tokens for s in draft.slots if not s.stop and s.form is not Form.AGED}
    idle, edited, replaced = dict[str, int](), set[str](), set[str]()
    current = list[tuple[int, int, set[str]]]()
    for at in reversed(shown):
        if (call := items[at]).kind is not Kind.CALL or call.is_recall:
            continue
        if transcript.turn_of[at] not in finished:
            for name in (*call.names_in_use, *call.files):
                idle.setdefault(name, now - transcript.step_of[at])
        if not call.names_in_use:
            continue
        (read, changed, whole), result = call.file_use, transcript.result_of.get(at, -1)
        if changed:
            edited.update(map(file_name, changed))
        if result not in shown or items[result].failed or read | changed <= replaced:
            continue
        if whole and result not in transcript.refers and not is_failure(items[result]):
            replaced |= read | changed
        if names := idle.keys() & call.names_in_use:
            current.append((at, result, names))
    waits = {
        name: (steps + IDLE_OFFSET) * (1 if name in edited else ONLY_READ)
        for name, steps in idle.items()
    }
    found = []
    for at, result, names in current:
        wait = min(map(waits.__getitem__, names)) + OWN_AGE * (now - transcript.step_of[at])
        found.append(_FileCall(at, result, shown[at] + shown[result], wait))
    return found
