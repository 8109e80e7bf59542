"""What an aged text leaves behind: the verbatim lines that a later step is likeliest to need."""

import json
import re
from dataclasses import dataclass, field
from itertools import pairwise

from ecoclaw_policies import lines
from ecoclaw_policies.transcript import Item, Kind
from ecoclaw_policies.worth import Judge

BULKY = 240  # characters: a shorter argument stays whole
LINE_COST = 12  # characters' worth, for a line's number and ending
BRIDGE = 24  # a gap of fewer characters is cheaper to show than to mark
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


@dataclass
class Outline:
    text: str = ""  # to stand in the item's place; the item's own if nothing shorter would do
    lines: list[str] = field(default_factory=list)  # those that are worth their room
    odds: float = 0.0  # that a step will use one of them


@dataclass(frozen=True)
class Outliner:
    judge: Judge
    bar: float  # the least odds of use, for each step and million characters, that earn a place
    budget: int  # characters, for one text

    def earns(self, odds: float, characters: int) -> bool:
        return odds * 1e6 >= self.bar * characters

    def outline(self, position: int, item: Item, handle: str) -> Outline:
        """Of a call, the same JSON with each long string outlined, and nothing else changed."""
        outline = Outline(item.text)
        if item.kind is not Kind.CALL or item.text == item.plain:
            outline.text = self._shorten(outline, position, handle, item.text, "", 0)
            return outline
        strings = list(_STRING.finditer(item.text))
        for key, match in reversed(list(pairwise(strings))):  # new text usually follows the old
            value = _value(match)
            skip = len(lines.split(item.plain[: max(item.plain.find(value), 0)]))
            short = self._shorten(outline, position, handle, value, key[0].strip('"'), skip)
            if len(value) >= BULKY and short is not value:
                encoded = json.dumps(short, ensure_ascii=False)
                outline.text = outline.text[: match.start()] + encoded + outline.text[match.end() :]
        return outline

    def _shorten(
        self, outline: Outline, position: int, handle: str, text: str, argument: str, skip: int
    ) -> str:
        """`skip` is the number of lines that come before `text` in what the handle recalls."""
        if not text:
            return text
        rows = lines.split(text)
        odds = dict(self.judge.odds(position, argument, rows))
        kept, room = [], self.budget
        for number in sorted(odds, key=lambda n: -odds[n] / (len(rows[n]) + LINE_COST)):
            room -= len(rows[number])
            if room < 0 or not self.earns(odds[number], len(rows[number]) + LINE_COST):
                break
            kept.append(number)
        outline.lines[:0] = (rows[number].removesuffix("\n") for number in sorted(kept))
        outline.odds += sum(odds[number] for number in kept)
        for above, below in pairwise(sorted(kept)):
            if sum(map(len, rows[above + 1 : below])) < BRIDGE:
                kept += range(above + 1, below)
        short = f"[ecoclaw: {len(rows)} lines omitted; id {handle}]"
        if kept:
            short = f"[ecoclaw: excerpts of {len(rows)} lines; id {handle}]"
        for run in lines.runs(kept):
            excerpt = "".join(rows[run.start : run.stop]).removesuffix("\n")
            short += f"\n{run.start + skip + 1}|{excerpt}"
        return short if len(short) < 0.9 * len(text) else text


def _value(literal: re.Match[str]) -> str:
    """Empty for a key, and for a string that is broken."""
    try:
        is_key = literal.string.startswith(":", literal.end())
        return "" if is_key else str(json.loads(literal[0], strict=False))
    except ValueError:
        return ""
