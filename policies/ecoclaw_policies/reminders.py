"""Automatic recall: what a new user message refers to comes back, even if the model never asks.

Excerpts are attached to a user message, so they quote the user and the model, never a tool.
"""

from itertools import islice

from ecoclaw_policies.cards import fenced
from ecoclaw_policies.draft import Draft
from ecoclaw_policies.excerpts import Excerpts
from ecoclaw_policies.ledger import CARDS
from ecoclaw_policies.names import names
from ecoclaw_policies.search import History, Hit
from ecoclaw_policies.transcript import Kind

HEADING = "[ecoclaw history: earlier lines of this conversation that may bear on this message]"
HEADING_TOKENS = 25
MOST_NAMES = 8
MOST_PASSAGES = 100
_SPOKEN = frozenset({Kind.USER, Kind.PROSE})


def reserve(draft: Draft, known: int) -> int:
    """How much room a checkpoint should leave for `attach`."""
    if draft.occasion.can_recall or not _request(draft, known):
        return 0
    return min(draft.policy.recall_tokens, (draft.limit or 0) // 2)


def attach(draft: Draft, known: int) -> None:
    request, transcript = _request(draft, known), draft.transcript
    gone = [at for slot in draft.slots if slot.form in CARDS for at in range(slot.at, slot.stop)]
    if not request or not gone or draft.occasion.no_cuts:
        return
    budget = draft.policy.recall_tokens
    if draft.limit:
        budget = min(budget, draft.limit - draft.tokens)
    history = History(transcript, (at for at in gone if transcript.items[at].kind in _SPOKEN))
    excerpts = Excerpts(history)
    for hit in _relevant(draft, history, request):
        excerpts.add(hit, budget - HEADING_TOKENS)
    if excerpts.tokens:
        text = "\n".join([HEADING, *(f"{heading}\n{fenced(text)}" for heading, text in excerpts)])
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


def _relevant(draft: Draft, history: History, request: str) -> list[Hit]:
    """Old tasks of one kind always look relevant. So where the model can ask for itself, only an
    identifier that is out of view counts.
    """
    start = draft.transcript.turns[-1]
    view = draft.view(slot for slot in draft.slots if slot.at < start)
    wanted = sorted(name for name in names(request) if len(name) > 5 and name not in view)
    hits = [hit for name in wanted[:MOST_NAMES] for hit in islice(history.exact(name), 2)]
    return hits if draft.occasion.can_recall else hits + history.ranked([request], MOST_PASSAGES)[0]
