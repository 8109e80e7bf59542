"""Search hits, gathered under a token budget and set out in the order in which they happened."""

from collections import defaultdict
from collections.abc import Iterator

from ecoclaw_policies import lines, tokens
from ecoclaw_policies.search import History, Hit

HEADING_TOKENS = 18


class Excerpts:
    def __init__(self, history: History) -> None:
        self._history = history
        self._chosen: dict[int, set[int]] = defaultdict(set)
        self.tokens = 0

    def add(self, hit: Hit, budget: int) -> bool:
        """Take the hit's lines, if all that is taken then stays within `budget`."""
        rows, chosen = self._history.lines(hit.position), self._chosen[hit.position]
        cost = sum(tokens.count(rows[index]) + 1 for index in hit.lines if index not in chosen)
        if chosen.isdisjoint(range(hit.lines.start - 1, hit.lines.stop + 1)):
            cost += HEADING_TOKENS
        if self.tokens + cost > budget:
            return False
        self.tokens += cost
        chosen.update(hit.lines)
        return True

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """A heading and a text for each run of lines."""
        transcript = self._history.transcript
        for position, chosen in sorted(self._chosen.items()):
            call = transcript.call(position)
            source = f"{call.tool} " if call else ""
            source += f"{transcript.items[position].kind} {transcript.handle(position)}"
            for run in lines.runs(chosen):
                text = self._history.text(Hit(position, run))
                yield f"[{source}, {lines.label(run)}]", text.removesuffix("\n")
