"""Applies the chosen cuts, so that the prompt keeps a shape that any provider accepts.

    user        the request, or all the requests of turns that fold
    assistant   ecoclaw_recall(id=...)    ours
    tool        the record
    assistant   the next step that stays, or the last answer, as written

Where a call of ours might be refused, the record ends the tool result before it. Where there is no
tool result, a block opens the next user message.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from ecoclaw_policies.admission import mend_late_results
from ecoclaw_policies.draft import NeedsThread, PromptDraft, span_of
from ecoclaw_policies.eviction import attachments, requests
from ecoclaw_policies.eviction.cuts import Action, Cut, Cuts
from ecoclaw_policies.eviction.outline import Outliner
from ecoclaw_policies.eviction.records import RecordWriter
from ecoclaw_policies.history.item import FROM_MODEL, Kind
from ecoclaw_policies.ledger import RECORDS, STAND_INS, Form, Slot, positions_shown

FINISHED = (
    "[ecoclaw history: the user's earlier requests, in their words. They are past, but what they"
    " ask of later work still holds.]"
)
RUNNING = "[ecoclaw history: the user's earlier messages in this task, in their words.]"
_AROUND = (Kind.USER, Kind.SYSTEM)


def rewrite(cuts: Cuts, chosen: list[Cut]) -> None:
    draft = cuts.draft
    if draft.hurried:
        raise NeedsThread
    before, joined = list(draft.slots), list(_joined(cuts, chosen))
    changing = {index for cut in joined for index in range(cut.start, cut.stop)}
    staying = [slot for index, slot in enumerate(draft.slots) if index not in changing]
    budget = min(draft.tuning.outline_characters, (draft.limit or 10**9) // 4)
    outliner = Outliner(draft, staying, 0 if cuts.limits.squeeze else budget)
    shown = positions_shown(staying)
    for cut in reversed(joined):  # newest first: a name's latest line is the likeliest to be true
        slots = draft.slots[cut.start : cut.stop]
        if cut.action is Action.AGE:
            new = [_aged(draft, outliner, slots[0])]
        elif cut.action is Action.LEAVE:
            new = _left(draft, outliner, slots, shown)
        else:
            new = _folded(draft, outliner, slots, _is_finished(cuts, cut))
        draft.slots[cut.start : cut.stop] = new
    mend_late_results(draft, 0)
    _spare_results_for_code(draft)
    attachments.drop_citations(draft, before)


def _spare_results_for_code(draft: PromptDraft) -> None:
    """A record that would be added to a result for code gets a call of ours instead."""
    items, follows_code = draft.transcript.items, False
    for index, slot in enumerate(draft.slots):
        if slot.form is Form.RECORD_AFTER and follows_code:
            slot = draft.slots[index] = replace(slot, form=Form.RECORD)
        if slot.form is Form.RECORD:
            follows_code = False
        elif slot.form not in STAND_INS and items[slot.at].kind is Kind.RESULT:
            follows_code = items[slot.at].for_code or bool(items[slot.at].ends)


def _joined(cuts: Cuts, chosen: list[Cut]) -> Iterator[Cut]:
    """Neighbours of one kind, as one. A cut that saves nothing joins the one before it. If it is a
    record that the cache will lose anyway, it also takes in the steps that leave after it.
    """
    joined, last_kind, uncached = list[Cut](), None, not cuts.draft.cached
    for cut in chosen:
        kind = cut.action, cut.action is Action.FOLD and _is_finished(cuts, cut)
        is_record = cut.action is Action.LEAVE and cuts.draft.slots[cut.start].form in RECORDS
        if kind == last_kind and joined[-1].stop == cut.start and cut.action is not Action.AGE:
            joined[-1] = replace(joined[-1], stop=cut.stop, saving=joined[-1].saving or cut.saving)
        elif cut.saving or (uncached and is_record):
            joined.append(cut)
            last_kind, uncached = kind, True
    return (cut for cut in joined if cut.saving)


def _is_finished(cuts: Cuts, cut: Cut) -> bool:
    slots, turn_of = cuts.draft.slots[cut.start : cut.stop], cuts.draft.transcript.turn_of
    return turn_of[span_of(slots)[-1]] in cuts.finished or any(slot.finished for slot in slots)


def _aged(draft: PromptDraft, outliner: Outliner, slot: Slot) -> Slot:
    item = draft.transcript.items[slot.at]
    if slot.excerpts:
        return draft.noted(Slot(slot.at, item.tokens), slot.note)
    outline, review = outliner.outline(slot.at), draft.transcript.steps * item.in_prose
    if len(outline) >= len(slot.text or item.text):
        return replace(slot, form=Form.AGED, review=review)
    reason = "an old result" if item.kind is Kind.RESULT else "pasted text in an old message"
    return replace(draft.shortened(slot.at, Form.AGED, outline, reason), review=review)


def _left(draft: PromptDraft, outliner: Outliner, slots: list[Slot], shown: set[int]) -> list[Slot]:
    """The slots that replace old steps: a record, and any late result whose call is `shown`."""
    transcript, span = draft.transcript, span_of(slots)
    owed = {at for at in transcript.late if transcript.call_of[at] in shown}
    stay = [slot for slot in slots if _always_stays(draft, slot) or slot.at in owed]
    text = RecordWriter(draft, outliner, finished=False).record(span, {slot.at for slot in stay})
    # A call of ours that is there already stays one, since no result need come before it.
    is_call = slots[0].form is Form.RECORD or draft.may_call(transcript.turn_of[span.start])
    form = Form.RECORD if is_call else Form.RECORD_AFTER
    return [_record(draft, span, form, text, "old steps", slots, stay), *stay]


def _folded(
    draft: PromptDraft, outliner: Outliner, slots: list[Slot], finished: bool
) -> list[Slot]:
    transcript = draft.transcript
    items, step_of, turn_of = transcript.items, transcript.step_of, transcript.turn_of
    turns = range(turn_of[slots[0].at], turn_of[span_of(slots)[-1]] + 1)
    span = range(transcript.span(turns[0]).start, transcript.span(turns[-1]).stop)
    quoted = requests.quoted(draft, turns, finished)
    writer = RecordWriter(draft, outliner, finished, quoted, turns)
    reason = "a finished task" if finished else "old turns of a running task"
    own = [
        slot for slot in slots if slot.form not in STAND_INS and items[slot.at].kind not in _AROUND
    ]
    own = [slot for slot in own if slot.at not in transcript.late]
    answered_late = {step_of[transcript.call_of[at]] for at in transcript.late}
    plain = transcript.acted - transcript.programs - answered_late  # fit to stay and hold a record
    first = next((step_of[slot.at] for slot in own if step_of[slot.at] in plain), None)
    worked = (at in transcript.call_of or items[at].searched or items[at].documents for at in span)
    may_call = draft.may_call(turns[-1]) and any(worked)
    host = next(
        (slot for slot in slots if items[slot.at].request and slot.form not in STAND_INS), None
    )
    if host is None or not (may_call or first is not None):
        stay = [
            slot
            for slot in slots
            if _always_stays(draft, slot) and items[slot.at].kind is Kind.SYSTEM
        ]
        text = "\n\n".join([*_instructions(draft, span), writer.dialogue(span)])
        record = _record(draft, span, Form.RECORD_BEFORE, text, reason, slots, stay)
        return [replace(record, finished=finished), *stay]
    last = step_of[span[-1]]
    closing = [slot for slot in own if step_of[slot.at] == last and last not in transcript.acted]
    if not closing and last not in transcript.acted:  # it left before, with a turn of talk alone
        answer = (at for at in span if step_of[at] == last and items[at].kind in FROM_MODEL)
        closing = [Slot(at, items[at].tokens) for at in answer]
    if any(items[slot.at].searched for slot in closing):  # it leaves whole; the record quotes it
        closing = []
    anchor = [] if may_call else [slot for slot in own if step_of[slot.at] == first]
    anchor = [_aged(draft, outliner, s) if items[s.at].kind is Kind.RESULT else s for s in anchor]
    always = [slot for slot in slots if _always_stays(draft, slot) and slot is not host]
    always = [slot for slot in always if slot.at < host.at or items[slot.at].kind is Kind.SYSTEM]
    asked = _requests(draft, host, span, quoted, finished)
    stay = sorted([*always, asked, *anchor], key=lambda slot: slot.at)
    text = writer.record(span, {slot.at for slot in stay + closing})
    form = Form.RECORD if may_call else Form.RECORD_AFTER
    record = _record(draft, span, form, text, reason, slots, stay + closing)
    return [*stay, replace(record, finished=finished), *closing]


def _always_stays(draft: PromptDraft, slot: Slot) -> bool:
    return slot.form not in STAND_INS and draft.transcript.items[slot.at].instructs


def _instructions(draft: PromptDraft, span: range) -> list[str]:
    """The blocks in the user's role that every task relies on, each once."""
    items = draft.transcript.items[span.start : span.stop]
    return list(dict.fromkeys(i.text for i in items if i.kind is Kind.USER and i.instructs))


def _requests(
    draft: PromptDraft, host: Slot, span: range, quoted: dict[int, str], finished: bool
) -> Slot:
    """All the folded requests in one message, as some templates refuse two in a row."""
    item, blocks = draft.transcript.items[host.at], _instructions(draft, range(host.at, span.stop))
    alone = draft.transcript.turn_of[span[-1]] == draft.transcript.turn_of[span[0]]
    own = f"{item.speaker}: " * bool(item.speaker) + item.request
    if alone and list(quoted.values()) == [own] and blocks in ([], [item.text]):
        return Slot(host.at, item.tokens)
    said = (f"[request {turn + 1}]\n{words}" for turn, words in quoted.items())
    text = "\n".join([*blocks, FINISHED if finished else RUNNING, *said])
    return Slot(host.at, item.tokens_as(text), Form.REQUESTS, text, span.stop)


def _record(
    draft: PromptDraft,
    span: range,
    form: Form,
    text: str,
    reason: str,
    slots: list[Slot],
    stay: list[Slot],
) -> Slot:
    whole = {slot.at for slot in stay if slot.text is None}
    gone = [slot for slot in slots if slot.form in STAND_INS or slot.at not in whole]
    return replace(draft.record(span, form, text, reason, gone), review=draft.transcript.steps)
