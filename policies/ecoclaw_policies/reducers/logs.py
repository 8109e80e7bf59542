"""Long runs of lines that say the same thing. Both ends of a run stay, and so does the tail."""

import operator
import re
from collections.abc import Callable, Iterator
from itertools import groupby

from ecoclaw_policies.reducers import trouble
from ecoclaw_policies.reducers.draft import Span, rows

ENDS = 2  # lines kept at each end of a run
TAIL = 5
PASSING_RUN = 30
SIMILAR_RUN = 12
SMALL = 100_000  # characters up to which a quick look at the whole text comes first
WIDEST = 2000  # a longer row is a document, not a log line

_PASS_HINTS = ("PASS", "ok", "✓", "✔")
_PASSED = re.compile(
    r"\s*+(?:--- PASS: |=== (?:RUN|CONT|PAUSE) |PASS(?:ED)? |[✓✔] )|ok(?: \d|\s++\S++\t)"
    r"|\S[^\s:]*+::.* PASSED\b|\[gw\d+\] .* PASSED |\w.* \.\.\. ok\s*$"
)
_LOGGED = re.compile(
    r"(?![+-])[\d\s\[\]:.,/TZ+-]*+(?:INFO|DEBUG|TRACE|info|debug)[\]: ](?! ?=)"
    r"|\[?(?:[\d/-]{8,10}[T ]|\w{3} +\d+ )?\d\d:\d\d:\d\d[\d.,:Z+-]*+\]? +[^\W\d]\S*+ +\S"
    r"|(?:remote: )?[A-Z][a-z]++(?: [a-z]++)?:? ++\d++(?:\.\d++)?%(?! ?\d)"
)
_BAR = re.compile(r"\d%\||[━█]{3}|\[[=#]+>? *\]")
_PROSE = re.compile(r"[^\s+-].*[^\s;,{}()\[\]\\]\s*$")
_WORDS = re.compile(r"[^\W\d]{2} [^\W\d]")
_VARYING = b"0123456789 #=>" + "━█▏▎▍▌▋▊▉".encode()


def passing_tests(text: str) -> Iterator[Span]:
    if len(text) > SMALL or 2 * sum(map(text.count, _PASS_HINTS)) >= PASSING_RUN:
        yield from _middles(text, _passed, PASSING_RUN, lambda run: _passed(run[0]))


def repeats(text: str) -> Iterator[Span]:
    """Identical lines of prose, and log or progress lines that differ only in their numbers."""
    if len(text) <= SMALL:
        shapes = _shape(text).split(b"\n")
        if b"\1" * (SIMILAR_RUN - 1) not in bytes(map(operator.eq, shapes, shapes[1:])):
            return
    yield from _middles(text, _shape, SIMILAR_RUN, _is_noise)


def _passed(row: str) -> bool:
    return _PASSED.match(row) is not None and "FAIL" not in row


def _shape(text: str) -> bytes:
    return text.encode(errors="replace").translate(None, _VARYING)


def _is_noise(run: list[str]) -> bool:
    """Tables, listings and code also repeat themselves, and every line of those counts."""
    row = run[0]
    logged = bool(_LOGGED.match(row) or _BAR.search(row))
    if run.count(row) == len(run):
        return logged or bool(_WORDS.search(row) and _PROSE.match(row))
    return logged and not trouble.mentions(row)


def _middles(
    text: str, kind: Callable[[str], object], least: int, cut: Callable[[list[str]], bool]
) -> Iterator[Span]:
    """The middle of each run of at least `least` rows of one kind that `cut` accepts."""
    tail = len(text) - 1
    for _ in range(TAIL):
        tail = text.rfind("\n", 0, max(tail, 0))
    for _, group in groupby(rows(text), lambda row: len(row[1]) <= WIDEST and kind(row[1])):
        run = list(group)
        if len(run) >= least and len(run[0][1]) <= WIDEST and cut([row for _, row in run]):
            yield run[ENDS][0], min(run[-ENDS][0], tail + 1)
