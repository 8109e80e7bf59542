"""Task states from the conversation alone: no key, no network."""

import re
from collections.abc import Sequence

from ecoclaw_estimator.draft import Draft
from ecoclaw_estimator.verdict import State, Turn, Verdict

GREETING = re.compile(r"\s*(hi|hello|hey)\b", re.IGNORECASE)
STANDING = re.compile(r"(?:^|(?<=[.!?] ))(?:From now on|Always|Never)\b.{5,200}?(?:[.!](?= )|$)")


def estimate(turns: Sequence[Turn], earlier: Verdict) -> Verdict:
    """Extend `earlier` over the turns that it has not settled."""
    return estimate_first(len(turns), turns, earlier)


def estimate_first(count: int, turns: Sequence[Turn], earlier: Verdict) -> Verdict:
    """The same, but only as far as the first `count` turns."""
    draft = Draft(earlier, len(turns))
    for index in range(draft.turns, count):
        request = turns[index].request
        draft.pin(index, STANDING.findall(request))
        if not draft.tasks:
            draft.place(0, "opens the conversation")
            continue
        current = draft.current
        opening = turns[draft.tasks[current].turns[0]].request
        if GREETING.match(request) or (request != opening and request[:30] == opening[:30]):
            draft.mark(current, State.COMPLETED, "the user opened a new task")
            draft.place(len(draft.tasks), "reads like an opening request")
        else:
            draft.place(current, "follows on")
    return draft.verdict()
