"""What an aged text leaves behind: the few verbatim lines that a later step may need."""

import json
import re

from ecoclaw_policies import lines
from ecoclaw_policies.names import names

_LONG_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
BULKY = 240  # characters


def outline(text: str, handle: str, budget: int, in_view: set[str]) -> str:
    """Numbered lines within `budget` characters. Their names are added to `in_view`."""
    rows = lines.split(text)
    found = [names(row) for row in rows]
    order = sorted(range(len(rows)), key=lambda i: -len(found[i] - in_view) / (len(rows[i]) + 20))
    kept = []
    for index in order:
        if found[index] <= in_view or len(rows[index]) > budget:
            continue
        kept.append(index)
        in_view |= found[index]
        budget -= len(rows[index]) + 6
    if not kept:
        return f"[ecoclaw: {len(rows)} lines omitted; id {handle}]"
    shown = "\n".join(f"{index + 1}|{rows[index].removesuffix(chr(10))}" for index in sorted(kept))
    return f"[ecoclaw: of {len(rows)} lines only those numbered are shown; id {handle}]\n{shown}"


def outline_arguments(arguments: str, handle: str, share: float, in_view: set[str]) -> str:
    """The same JSON, with each long string outlined. Nothing else in it changes."""

    def shorten(match: re.Match[str]) -> str:
        if len(match[0]) < BULKY:
            return match[0]
        try:
            value = json.loads(match[0])
        except ValueError:
            return match[0]
        short = outline(value, handle, int(len(value) * share), in_view)
        return json.dumps(short, ensure_ascii=False)

    if not arguments.lstrip().startswith("{"):
        return outline(arguments, handle, int(len(arguments) * share), in_view)
    return _LONG_STRING.sub(shorten, arguments)
