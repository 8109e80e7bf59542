"""Finding lines in a conversation's history: exactly, or by rank."""

import re
import sqlite3
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from ecoclaw_policies import lines
from ecoclaw_policies.transcript import Transcript

PASSAGE = 300  # characters: short lines are ranked together
MOST_TERMS = 64
_TERM = re.compile(r"[^\W_]{2,}")


class Hit(NamedTuple):
    position: int
    lines: range


class History:
    """The items at some positions of a transcript, as numbered lines."""

    def __init__(self, transcript: Transcript, positions: Iterable[int]) -> None:
        self.transcript = transcript
        self._positions = [at for at in positions if not _is_recall(transcript, at)]
        self._lines: dict[int, list[str]] = {}

    def lines(self, position: int) -> list[str]:
        if position not in self._lines:
            self._lines[position] = lines.split(self.transcript.items[position].plain)
        return self._lines[position]

    def text(self, hit: Hit) -> str:
        return "".join(self.lines(hit.position)[hit.lines.start : hit.lines.stop])

    def around(self, hit: Hit, distance: int) -> Hit:
        stop = min(hit.lines.stop + distance, len(self.lines(hit.position)))
        return Hit(hit.position, range(max(hit.lines.start - distance, 0), stop))

    def exact(self, needle: str) -> Iterator[Hit]:
        """Newest item first."""
        for position in reversed(self._positions):
            text = self.transcript.items[position].plain
            offset = text.find(needle)
            ends = list(accumulate(map(len, self.lines(position)))) if offset >= 0 else []
            while offset >= 0:
                last = bisect_right(ends, offset + len(needle) - 1)
                yield Hit(position, range(bisect_right(ends, offset), last + 1))
                offset = text.find(needle, ends[last])

    def ranked(self, queries: Sequence[str], most: int) -> list[list[Hit]]:
        """For each query, the best passages by BM25 over stemmed words, from SQLite's FTS5."""
        if not queries:
            return []
        texts = (self.text(hit).encode(errors="replace").decode() for hit in self._passages)
        with closing(sqlite3.connect(":memory:")) as index:
            index.execute("CREATE VIRTUAL TABLE t USING fts5(text, content='', tokenize='porter')")
            index.executemany("INSERT INTO t (rowid, text) VALUES (?, ?)", enumerate(texts))
            best = "SELECT rowid FROM t WHERE t MATCH ? ORDER BY rank LIMIT ?"
            return [
                [self._passages[row] for (row,) in index.execute(best, (_any_of(query), most))]
                for query in queries
            ]

    @cached_property
    def _passages(self) -> list[Hit]:
        found = []
        for position in self._positions:
            start = length = 0
            rows = self.lines(position)
            for stop, row in enumerate(rows, 1):
                length += len(row)
                if length >= PASSAGE or stop == len(rows):
                    found.append(Hit(position, range(start, stop)))
                    start, length = stop, 0
        return found


def _any_of(query: str) -> str:
    terms = list(dict.fromkeys(_TERM.findall(query.lower())))[:MOST_TERMS]
    return " OR ".join(f'"{term}"' for term in terms) or '""'


def _is_recall(transcript: Transcript, position: int) -> bool:
    """An earlier recall holds the query itself, and copies of what is found elsewhere."""
    call = transcript.call(position)
    return call is not None and call.is_recall
