"""Automatic recall: what a new user message refers to comes back, even if the model never asks.

Excerpts are attached to a user message, so they quote the user and the model, never a tool.
"""

import re
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from itertools import islice

from ecoclaw_policies import relevance, tokens
from ecoclaw_policies.cards import fenced
from ecoclaw_policies.draft import Draft
from ecoclaw_policies.excerpts import Quotation
from ecoclaw_policies.ledger import CARDS
from ecoclaw_policies.memory import memory_of
from ecoclaw_policies.names import names
from ecoclaw_policies.search import History, Hit
from ecoclaw_policies.transcript import Kind

HEADING = "[ecoclaw history: earlier lines that may bear on this message, oldest first]"
MOST_NAMES = 8
MISSES = 10  # when so many passages have not fitted, the budget is as good as spent
_SPOKEN = frozenset({Kind.USER, Kind.PROSE})
_STAMP = re.compile(
    r"\W{0,3}(?:date: *)?(?:[a-z]{3,9},? )??"
    r"(\d{4}[-/]\d\d[-/]\d\d|[a-z]{3,9} \d\d?, \d{4}|\d\d? [a-z]{3,9} \d{4})"
    r"(?:[ ,T]+\d\d?:\d\d[^\]\n]{0,16})?(?:[\]):]|\s*\n)",
    re.IGNORECASE,
)


def reserve(draft: Draft, known: int) -> int:
    """How much room a checkpoint should leave for `attach`."""
    if draft.occasion.can_recall or not _request(draft, known):
        return 0
    return min(draft.policy.recall_tokens, (draft.limit or 0) // 2)


def attach(draft: Draft, known: int) -> None:
    request, transcript = _request(draft, known), draft.transcript
    if not request or draft.occasion.no_cuts or not (gone := _gone(draft)):
        return
    budget = draft.policy.recall_tokens
    if draft.limit:
        budget = min(budget, draft.limit - draft.tokens)
    budget -= tokens.count(f"\n\n{HEADING}\n")
    history = History(transcript, sorted(gone))
    quotation = Quotation(history, partial(_source, draft))
    for hit in _named(draft, history, request):
        quotation.add(hit, budget)
    # Old tasks of one kind always look relevant, so a model that can ask for itself gets no more.
    if not draft.occasion.can_recall:
        _fill(quotation, history, _related(draft, history, request, gone), budget)
    if quotation.tokens:
        text = "\n".join([HEADING, *(f"{heading}\n{text}" for heading, text in quotation)])
        host = max(i for i, slot in enumerate(draft.slots) if slot.at == transcript.last_user)
        draft.slots[host] = draft.noted(draft.slots[host], excerpts=text)


def _request(draft: Draft, known: int) -> str:
    """The user's words, if this request is the first of their turn."""
    transcript = draft.transcript
    if not (draft.policy.recall_tokens and transcript.turns) or transcript.last_user < known:
        return ""
    start = transcript.turns[-1]
    if transcript.step_of[start] != transcript.steps:
        return ""
    return "\n".join(filter(None, (item.request for item in transcript.items[start:])))


def _gone(draft: Draft) -> set[int]:
    """The positions of what was said and has left. Not all that a card spans has."""
    carded = {at for slot in draft.slots if slot.form in CARDS for at in range(slot.at, slot.stop)}
    carded -= {slot.at for slot in draft.slots if slot.form not in CARDS}
    return {at for at in carded if draft.transcript.items[at].kind in _SPOKEN}


def _named(draft: Draft, history: History, request: str) -> Iterator[Hit]:
    """The newest lines that hold an identifier which the request names and the prompt lacks."""
    start = draft.transcript.turns[-1]
    view = draft.view(slot for slot in draft.slots if slot.at < start)
    wanted = sorted(name for name in names(request) if len(name) > 5 and name not in view)
    for name in wanted[:MOST_NAMES]:
        yield from islice(history.exact(name), 2)


def _related(draft: Draft, history: History, request: str, gone: set[int]) -> relevance.Found:
    transcript = draft.transcript
    spoken = [at for at in range(transcript.turns[-1]) if transcript.items[at].kind in _SPOKEN]
    with memory_of(history, spoken) as memory:
        lost = _out_of_view(draft, history, gone)
        return relevance.find(memory, history, request, lost, draft.policy.recall_model)


def _out_of_view(draft: Draft, history: History, gone: set[int]) -> Callable[[Hit], bool]:
    """What an earlier message was given is in view for as long as it stays attached."""
    quoted = {line for slot in draft.slots for line in slot.excerpts.splitlines()}
    return lambda hit: (
        hit.position in gone
        and not (quoted and quoted.issuperset(fenced(history.text(hit)).splitlines()))
    )


def _fill(quotation: Quotation, history: History, found: relevance.Found, budget: int) -> None:
    misses = 0
    for rank, hit in enumerate(found.hits):
        misses += not quotation.add(hit, budget if rank < found.sure else int(budget * found.share))
        if misses == MISSES:
            return


def _source(draft: Draft, position: int) -> str:
    transcript = draft.transcript
    parts = [f"{transcript.items[position].kind}, turn {transcript.turn_of[position] + 1}"]
    if day := _day(draft, position):
        parts.append(day)
    if draft.occasion.can_recall:
        parts.append(f"id {transcript.handle(position)}")
    return ", ".join(parts)


def _day(draft: Draft, position: int) -> str:
    """The date that its turn is stamped with, or else the day it arrived, unless that is today."""
    transcript = draft.transcript
    turn = transcript.span(max(transcript.turn_of[position], 0))
    asked = next(filter(None, (transcript.items[at].request for at in turn)), "")
    if stamp := _STAMP.match(asked):
        return stamp[1]
    days = [day for start, day in draft.days if start < turn.stop]
    if not days or days[-1] == draft.occasion.time // 86_400:
        return ""
    return str(date(1970, 1, 1) + timedelta(days[-1]))
