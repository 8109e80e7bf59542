"""Identifiers: the paths, ids and symbols that a model must see in order to repeat them."""

import re

_WORD = re.compile(r"\w[\w./:@#-]{3,200}", re.ASCII)
_UNGUESSABLE = re.compile(r"[\d_/.]|[a-z][A-Z]")
_LONGEST_SCAN = 200_000


def names(text: str) -> set[str]:
    found = _WORD.findall(text, 0, _LONGEST_SCAN)
    words = {word.rstrip("./:@#-") for word in found if not (word.isalpha() and word.islower())}
    return {word for word in words if len(word) > 3 and _UNGUESSABLE.search(word)}
