"""The one way in which text is divided into the numbered lines that markers and recall speak of."""

import re
from collections.abc import Iterable, Iterator, Sequence

LONGEST = 1000  # a longer line counts as several, so that a one-line document can be paged
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_BREAKS = ("\\n", ", ", ". ", ",", " ")


def split(text: str) -> list[str]:
    """Lines with their endings, which join back into exactly `text`."""
    lines: list[str] = []
    for match in _LINE.finditer(text):
        line = match[0]
        if len(line) <= LONGEST:
            lines.append(line)
        else:
            lines.extend(_wrap(line))
    return lines


def _wrap(line: str) -> Iterator[str]:
    start = 0
    while len(line) - start > LONGEST:
        limit = stop = start + LONGEST
        for mark in _BREAKS:
            if (found := line.rfind(mark, start + LONGEST // 2, limit)) >= 0:
                stop = found + len(mark)
                break
        yield line[start:stop]
        start = stop
    yield line[start:]


def runs(indexes: Iterable[int]) -> list[range]:
    """The given indexes as ascending runs of neighbours."""
    found: list[range] = []
    for index in sorted(set(indexes)):
        if found and found[-1].stop == index:
            found[-1] = range(found[-1].start, index + 1)
        else:
            found.append(range(index, index + 1))
    return found


def label(run: range) -> str:
    """A run of indexes as a person counts them."""
    return f"line {run.stop}" if len(run) == 1 else f"lines {run.start + 1}-{run.stop}"


def with_gaps(lines: Sequence[str], keep: Iterable[int]) -> str:
    """The kept lines, with a marker in the place of each run of the others."""
    shown: list[str] = []
    position = 0
    for run in [*runs(keep), range(len(lines), len(lines))]:
        if run.start > position:
            fresh = "\n" if shown and not shown[-1].endswith("\n") else ""
            shown.append(f"{fresh}[{label(range(position, run.start))} omitted]\n")
        shown.extend(lines[run.start : run.stop])
        position = run.stop
    return "".join(shown)
