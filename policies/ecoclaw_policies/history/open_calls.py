"""Pairs each result with the call that it answers, by id or else by tool."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator

from ecoclaw_policies.history.item import Item, Kind


class OpenCalls:
    """The calls that have no result yet, oldest first, each with its position."""

    def __init__(self) -> None:
        self._positions: dict[Item, int] = {}
        self._named: dict[tuple[str | None, str | None], OrderedDict[Item, None]] = {}

    def __iter__(self) -> Iterator[Item]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def copy(self) -> OpenCalls:
        twin = OpenCalls()
        for call, position in self._positions.items():
            twin.add(call, position)
        return twin

    def positions(self) -> Iterable[int]:
        return self._positions.values()

    def add(self, call: Item, position: int) -> None:
        self._positions[call] = position
        for name in self._names(call):
            self._named.setdefault(name, OrderedDict())[call] = None

    def answer(self, result: Item) -> int | None:
        """Close the call that it answers: the first with its id, or else the first to its tool."""
        both, by_tool, by_id = map(self._named.get, self._names(result))
        if not (candidates := (both or by_tool) if result.tool else by_id):
            return None
        call = next(iter(candidates))
        for name in self._names(call):
            del self._named[name][call]
        return self._positions.pop(call)

    @staticmethod
    def _names(item: Item) -> list[tuple[str | None, str | None]]:
        return [(item.tool, item.call_id), (item.tool, None), (None, item.call_id)]


def unanswered(items: Iterable[Item]) -> list[Item]:
    """The calls with no result after them. Some providers use an id again in each reply."""
    waiting = OpenCalls()
    for position, item in enumerate(items):
        if item.kind is Kind.CALL:
            waiting.add(item, position)
        elif item.kind is Kind.RESULT:
            waiting.answer(item)
    return list(waiting)
