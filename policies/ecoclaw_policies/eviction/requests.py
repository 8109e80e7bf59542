"""Chooses which of the user's words stay, verbatim, when their turns are folded into a record.

They are ranked by their wording, which matters only once the budget is full.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from ecoclaw_policies.draft import PromptDraft
from ecoclaw_policies.history import harness
from ecoclaw_policies.text import lines, tokens

LONG = 1_200  # characters: a longer message may hold pasted bulk
SHORT_REPLY = 80  # characters: this may mean nothing without what it answers
OUTCOME_TOKENS = 55  # about what a request brings with it
MISSES = 20  # when so many parts have not fitted, the budget is as good as spent
LEFT_OUT = "[…]"
UNNAMED = "(no name)"  # in a group chat, for a message without one
_SENTENCE = re.compile(r".*?(?:[.!?]\s+|[。\uff01\uff1f]|\Z)", re.DOTALL)
_RULE = re.compile(
    r"\b(?:don.?t|do not|never|always|only|must|avoid|without|before you|rules?|prefer|nunca"
    r"|siempre|sempre|jamais|toujours|nie|niemals|immer|nicht|никогда|всегда|нельзя)\b"
    r"|不要|禁止|必须|总是|ないで|必ず|常に|마세요|항상",
    re.IGNORECASE,
)


class _Part(Struct, frozen=True):
    rank: int
    turn: int
    number: int
    text: str


def _spoken(draft: PromptDraft, turn: int) -> Iterator[tuple[str, str]]:
    """The parts of a turn's request, each after the name of whoever said it, if that is given."""
    transcript = draft.transcript
    items = (transcript.items[at] for at in transcript.span(turn) if at not in transcript.guides)
    for speaker, said in groupby((item for item in items if item.request), attrgetter("speaker")):
        yield from ((speaker, part) for part in _sentences("\n".join(i.request for i in said)))


def _budget(draft: PromptDraft, finished: bool) -> int:
    """Tokens for the user's words. More stay where no recall could get them back."""
    tuning, limit = draft.tuning, draft.limit or 10**9
    if draft.facts.can_recall:
        return min(tuning.finished_words if finished else tuning.running_words, limit // 10)
    return min(tuning.chat_tokens, limit // (10 if draft.policy.max_prompt_tokens else 4))


def quoted(draft: PromptDraft, turns: range, finished: bool) -> dict[int, str]:
    """For each turn of which any words stay: those, with a mark wherever others have left."""
    budget, spoken = _budget(draft, finished), {turn: list(_spoken(draft, turn)) for turn in turns}
    asked = {turn: [part for _, part in said] for turn, said in spoken.items()}
    parts = sorted(_ranked(draft, asked, finished), key=lambda part: (part.rank, -part.turn))
    chosen: dict[int, set[int]] = {}
    misses = 0
    for part in parts:
        cost = tokens.count(part.text) + OUTCOME_TOKENS * (part.turn not in chosen)
        if cost <= budget:
            budget -= cost
            chosen.setdefault(part.turn, set()).add(part.number)
        elif (misses := misses + 1) == MISSES:
            break
    unnamed = UNNAMED * any(speaker for said in spoken.values() for speaker, _ in said)
    return {turn: _by_speaker(spoken[turn], chosen[turn], unnamed) for turn in sorted(chosen)}


def _sentences(request: str) -> list[str]:
    """Parts that join back into it. A short message is one part, since half of it may mislead."""
    if len(request) <= LONG // 3:
        return [request] * bool(request)
    return [
        part
        for row in lines.split(request)
        for part in (_SENTENCE.findall(row)[:-1] if len(row) > 300 else [row])
    ]


def _ranked(draft: PromptDraft, asked: dict[int, list[str]], finished: bool) -> Iterator[_Part]:
    policy, seen = draft.policy, set()
    if finished and not policy.standing_instructions:
        asked = dict(list(asked.items())[-1:])
    openings = {0} if finished else draft.openings
    for turn, parts in reversed(asked.items()):
        standing = draft.standing.get(turn, [])
        long = sum(map(len, parts)) > LONG
        for index in harness.typed(parts) if long else range(len(parts)):
            text = parts[index]
            if standing and _is_among(text, standing):
                rank = 0
            elif not policy.cards:
                continue
            elif text in seen:
                rank = 6
            elif turn in openings and not (finished and long):
                rank = 1
            elif not long:
                rank = 2 if _RULE.search(text) else 3
            else:
                rank = 4 if _RULE.search(text) or not 1 < index < len(parts) - 2 else 5
            seen.add(text)
            yield _Part(rank, turn, index, text)


def _is_among(text: str, instructions: list[str]) -> bool:
    said = text.strip()
    return bool(said) and any(each in text or said in each for each in instructions)


def _by_speaker(spoken: list[tuple[str, str]], chosen: set[int], unnamed: str) -> str:
    texts = []
    for speaker, run in groupby(enumerate(spoken), lambda each: each[1][0] or unnamed):
        parts = {number: part for number, (_, part) in run}
        if not chosen.isdisjoint(parts):
            texts.append(f"{speaker}: " * bool(speaker) + _joined(parts, chosen))
    return "\n".join(texts)


def _joined(parts: dict[int, str], chosen: set[int]) -> str:
    runs = groupby(parts, lambda index: index in chosen or not parts[index].strip())
    gap = f" {LEFT_OUT} "
    texts = ("".join(parts[index] for index in run) if kept else gap for kept, run in runs)
    return "".join(texts).strip()
