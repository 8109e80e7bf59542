"""Writes the record that replaces removed steps: what each call acted on, and how it ended.

It is written newest first, for as long as its budget lasts. Each call has a line, with the id of
any result that is not shown in full. Calls that are left out are counted where they were made.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby, pairwise, takewhile

from ecoclaw_policies.draft import PromptDraft
from ecoclaw_policies.eviction import outline, pins
from ecoclaw_policies.eviction.line_scores import Source
from ecoclaw_policies.eviction.outline import LEAST_CHANCE, Outliner, Text, excerpt, numbered, texts
from ecoclaw_policies.eviction.requests import LEFT_OUT, SHORT_REPLY, UNNAMED
from ecoclaw_policies.history import calls, roles, steps
from ecoclaw_policies.history.calls import Effect
from ecoclaw_policies.history.item import Item, Kind
from ecoclaw_policies.text import lines, paragraphs

ANSWER = 320  # characters of a reply that ended a turn
PROPOSAL = 2_000  # ... if the user's next message is a short answer to it
KEPT_WHOLE = 8_000  # characters of the user's answers and of structured ones, together
OLD_ATTEMPT = 100
REQUEST = 64  # characters of a request that head its steps; the user's own message has the rest
SEEN = 400  # characters of what the model said after an image, which is all that stays of that
ATTACHMENTS = 12  # the most of the user's that a record lists
CURSORS = 8  # the most results whose cursors a record keeps
SAID, ADDED = "You said:", "The harness added:"
REPLACED = "Some lines that it replaced:"
RECALLABLE = "(Recall an image or a file by its id to see it again.)"
DOUBT = 6  # times the chance that a task was wrongly judged finished, since that mistake is dear
_PROPOSES = re.compile(r"[?\uff1f]|^\W{0,4}(?:2|[Bb])[.)] ", re.MULTILINE)
_ANNOUNCES = re.compile(r"(?:\w+[!,.] )?here(?:.s| is| are) [^:\d\n]{1,60}[.:]\s*", re.IGNORECASE)
_STRUCTURED = re.compile(r"\s*(?:```\w*\s*)?(?:\{\s*\"|\[\s*[\[{\"\d]|<\w+>).*[]}>`]\s*", re.DOTALL)
_HUNK = re.compile(r"^@@", re.MULTILINE)
_ADDED = re.compile(r"^\+(?!\+\+ )", re.MULTILINE)
_REMOVED = re.compile(r"^-(?!-- ).*\n?", re.MULTILINE)


class RecordWriter:
    """Writes one record. For whole `turns`, `quoted` has the user's words that stay, by turn."""

    def __init__(
        self,
        draft: PromptDraft,
        outliner: Outliner,
        finished: bool,
        quoted: dict[int, str] | None = None,
        turns: range = range(0),
    ) -> None:
        self._draft, self._transcript, self._outliner = draft, draft.transcript, outliner
        self._finished, self._quoted, self._turns = finished, quoted, turns
        room = draft.tuning.finished_record if finished else draft.tuning.running_record
        room = min(room, (draft.limit or 10**9) // 8)
        self._room = {False: room, True: room}  # by whether a step's effect lasts
        self._whole_room = min(KEPT_WHOLE, (draft.limit or 10**9) // 4)
        self._listed: set[str] = set()
        self._openings: set[str] = set()  # of the answers that are quoted in part
        self._entries: list[str | list[int]] = []  # newest first; a list holds unlisted results
        self._attachments = ATTACHMENTS if room else 0
        self._seen_room = 0 if finished else room
        self._cursors = 0 if finished or not room else CURSORS

    def record(self, span: range, staying: set[int]) -> str:
        """The text of the record for `span`. `staying` are its positions that are still shown."""
        positions = [at for at in reversed(span) if at not in staying and self._draft.policy.cards]
        turn_of = self._transcript.turn_of
        for turn, group in groupby(positions, turn_of.__getitem__):
            is_listed = self._turn(turn, list(group))
            if is_listed and self._quoted is not None and turn_of[span[0]] < turn_of[span[-1]]:
                self._entries.append(_heading(turn, self._quoted.get(turn, "")))
        written = (e if isinstance(e, str) else self._unlisted(e) for e in self._entries[::-1])
        body = "\n".join(written)
        heading = f"[ecoclaw: record of your earlier steps{self._id(span)}]"
        return "\n".join(filter(None, [heading, self._legend(body, positions), body]))

    def _legend(self, body: str, positions: list[int]) -> str:
        """What the model must know to use this record, and no tool's description tells it."""
        if not self._draft.facts.can_recall:
            return f"({outline.NOTATION}.)" * bool(outline.NUMBERED.search(body))
        attached = (at for at in positions if self._transcript.items[at].media)
        return RECALLABLE * any(f"id {self._transcript.handle(at)}" in body for at in attached)

    def dialogue(self, span: range) -> str:
        """A record with no tool output, for turns where no tool result can hold one."""
        transcript, quoted, parts = self._transcript, self._quoted or {}, []
        for turn in reversed(self._turns):
            reply = transcript.reply(turn)
            if turn in quoted or (reply and self._proposes(turn, transcript.items[reply].text)):
                asked = f"[user, request {turn + 1}]\n{quoted.get(turn, LEFT_OUT)}"
                parts += [f"{asked}\n{self._answer(turn, reply)}".rstrip()]
        opening = f"[ecoclaw history: earlier requests and your answers, in order{self._id(span)}]"
        return "\n".join([opening, *parts[::-1], f"[end of history{self._next_speaker(span)}]"])

    def _next_speaker(self, span: range) -> str:
        """In a group chat, or the words after the block would read as its last speaker's."""
        items = self._transcript.items
        name = next((item.speaker for item in items[span.stop :] if item.request), "")
        is_group = name or any(items[at].speaker for at in span if items[at].request)
        return f"; next to speak: {name or UNNAMED}" * bool(is_group)

    def _id(self, of: range | int) -> str:
        ends = (of,) if isinstance(of, int) else (of.start, of.stop)
        return f"; id {self._transcript.handle(*ends)}" if self._draft.facts.can_recall else ""

    def _turn(self, turn: int, positions: list[int]) -> bool:
        """Add its entries, newest first as `positions` are. False if there is nothing to head."""
        transcript, before = self._transcript, len(self._entries)
        reply = transcript.reply(turn) if self._quoted is not None else None
        for at in positions:
            if at == reply:
                entry = self._answer(turn, at)
                entry = entry and f"{transcript.step_of[at]}. {entry}"
            elif (
                at in transcript.call_of and not transcript.items[transcript.call_of[at]].is_recall
            ):
                entry = self._call(at)
            else:
                entry = self._remark(at, transcript.items[at])
            self._entries += filter(None, [entry])
        added = self._entries[before:]
        return any(isinstance(e, str) or turn in (self._quoted or {}) for e in added)

    def _leave_out(self, at: int) -> None:
        if not self._entries or isinstance(run := self._entries[-1], str):
            self._entries.append(run := [])
        run.append(at)

    def _unlisted(self, run: list[int]) -> str:
        """One line that counts a run of unlisted calls. A running task lists a lone one."""
        transcript, made = self._transcript, [self._transcript.call(at) for at in run]
        if len(run) == 1 and made[0] and not self._finished:
            return self._line(run[0], steps.attempt(made[0], OLD_ATTEMPT))
        first, last = transcript.step_of[run[-1]], transcript.step_of[run[0]]
        tools = Counter(call.tool if call else "search" for call in made).most_common()
        counts = [tool + f" {count} times" * (count > 1) for tool, count in tools[:3]] + ["…"] * (
            len(tools) > 3
        )
        span = range(min(transcript.call_of.get(at, at) for at in run), run[0] + 1)
        number = f"{first}-{last}" if first < last else last
        return f"{number}. Also called {', '.join(counts)}{self._id(span) * (len(run) > 1)}"

    def _remark(self, at: int, item: Item) -> str:
        """What the model said between its calls, or the harness between the results."""
        step = self._transcript.step_of[at]
        if item.searched:
            return self._search(at, item)
        if item.kind is Kind.USER and item.media:
            return self._attachment(at, item)
        if item.relayed:
            return ""
        if item.kind is Kind.PROSE and (quotes := self._seen(at) or self._said(at)):
            return "\n".join([f"{step}. {SAID}", *quotes])
        if words := self._users_words(at):
            return "\n".join([f"{step}.", *words])
        if item.kind is Kind.USER and not (item.request or item.instructs):
            reports = [
                row for row in item.text[:600].splitlines() if "<status>" in row or "id>" in row
            ]
            if quotes := [
                *map(lines.fenced, reports * (not self._finished)),
                *self._quotes(at, ADDED),
            ]:
                return "\n".join([f"{step}. {ADDED}", *dict.fromkeys(quotes)])
        return ""

    def _search(self, at: int, item: Item) -> str:
        """The entry for a search of the provider's, written where its results are."""
        transcript = self._transcript
        if item.starts:
            return ""
        if self._room[False] <= 0:
            self._leave_out(at)
            return ""
        earlier = (transcript.items[before] for before in reversed(range(at)))
        asked = next((e for e in earlier if e.starts == item.ends), item) if item.ends else item
        found = item.about.splitlines()[asked is item :]
        outcome = f"{lines.opening(' ⏎ '.join(found), OLD_ATTEMPT)} (id {transcript.handle(at)})"
        entry = f"{transcript.step_of[at]}. {steps.attempt(asked)} → {outcome.lstrip()}"
        self._room[False] -= len(entry)
        return entry

    def _attachment(self, at: int, item: Item) -> str:
        """The entry for an attachment. The user's have their own budget, being irreplaceable."""
        held = steps.attached(self._transcript, at)
        if not item.relayed:
            self._attachments -= 1
            return f"The user attached {held}." * (self._attachments >= 0)
        self._room[True] -= len(held)
        return f"It came with {held}." * (self._room[True] > 0)

    def _seen(self, at: int) -> list[str]:
        """What the model said on seeing an image, since no line of an image can be quoted."""
        transcript = self._transcript
        text = lines.opening(transcript.items[at].text, SEEN)
        if not (0 < len(text) <= self._seen_room and transcript.step_of[at] - 1 in self._pictured):
            return []
        self._seen_room -= len(text)
        return [lines.fenced(text)]

    @cached_property
    def _pictured(self) -> set[int]:
        transcript = self._transcript
        shown = (at for at in transcript.attachments if transcript.items[at].images)
        return {transcript.step_of[at] for at in shown}

    def _answer(self, turn: int, at: int | None) -> str:
        """The entry for a turn's answer. Without one, a model may redo the request."""
        quoted = self._quoted or {}
        if at is None:
            return "[no reply]"
        items, step_of = self._transcript.items, self._transcript.step_of
        step = list(takewhile(lambda each: step_of[each] == step_of[at], reversed(range(at + 1))))
        searched = any(items[each].searched for each in step)
        cited = searched or any(items[each].cites for each in step)  # and so it came in pieces
        pieces = [items[each].text for each in step if items[each].kind is Kind.PROSE]
        text = "".join(pieces[::-1]) if cited else pieces[0]
        is_last = searched and turn == max(quoted, default=turn)  # others stay as written
        rows, who = lines.split(text), items[at].speaker or "You"
        if (is_last or _STRUCTURED.fullmatch(text)) and self._takes_whole(text):
            return f"{who} answered:\n{lines.fenced(text)}"
        if self._proposes(turn, text):
            kept = paragraphs.closing(rows, 2 * ANSWER if self._finished else PROPOSAL)
            if not kept and self._takes_whole(text):
                kept = [*range(len(rows))]
        elif turn in quoted or not self._finished:
            kept = paragraphs.opening(rows, ANSWER)
        else:
            return ""
        kept = sorted({*kept, *self._likely_prose(at, rows, "".join(rows[n] for n in kept))})
        if not any(rows[n].strip() for n in set(range(len(rows))).difference(kept)):
            return f"{who} answered:\n{lines.fenced(text)}"
        handle = self._id(range(step[-1], at + 1) if cited else at)
        quote = "".join(rows[n] for n in kept)
        if not kept or (quote in self._openings and _ANNOUNCES.fullmatch(quote)):
            return f"{who} answered (at length{handle})."
        self._openings.add(quote)
        return f"{who} answered (in part{handle}):\n{_with_gaps(rows, kept)}"

    def _proposes(self, turn: int, answer: str) -> bool:
        """Whether the user's next words are in the prompt, and say little without this answer."""
        transcript, reply = self._transcript, (self._quoted or {}).get(turn + 1, "")
        if turn + 1 == self._turns.stop < len(transcript.turns):
            reply = transcript.request(transcript.span(turn + 1))
        if not (0 < len(reply) <= SHORT_REPLY and self._draft.policy.cards):
            return False
        return len(reply) < 20 or bool(_PROPOSES.search(answer[-PROPOSAL:]))

    def _said(self, at: int) -> list[str]:
        rows = lines.split(self._transcript.items[at].text)
        return [_with_gaps(rows, kept)] if (kept := self._likely_prose(at, rows, SAID)) else []

    def _likely_prose(self, at: int, rows: list[str], shown: str) -> list[int]:
        self._outliner.see(shown)
        return paragraphs.around(rows, self._outliner.likely(at, "", rows, shown, self._chance(at)))

    def _call(self, at: int) -> str:
        """The entry for the call whose result is at `at`, or none if it is left out."""
        transcript = self._transcript
        call, result = transcript.action(transcript.call_of[at]), transcript.items[at]
        step = transcript.step_of[at]
        if whole := self._users_words(at) or self._handed_in(at, call):
            attempt = steps.attempt(call, 3 * steps.ATTEMPT)
            is_quoted = transcript.answers.get(at) == result.text
            return "\n".join(
                [f"{step}. {attempt}" if is_quoted else self._line(at, attempt), *whole]
            )
        lasts = roles.lasts(call, result) or (call.effect is Effect.CHANGE and not self._finished)
        if self._finished and self._room[lasts] <= 0 and self._chance(at) < LEAST_CHANCE:
            self._leave_out(at)
            return ""
        old = self._finished or transcript.steps - step > self._draft.tuning.detailed_steps
        attempt = steps.attempt(call, OLD_ATTEMPT if old and not lasts else steps.ATTEMPT)
        line, quotes = self._line(at, attempt), self._next_page(at)
        said = "\n".join([line, *quotes])
        quotes += [] if result.in_prose else self._quotes(transcript.call_of[at], said)
        quotes += self._quotes(at, said)
        repeat = old and not lasts and attempt in self._listed
        dull = old and call.effect is Effect.SEARCH
        if not quotes and (repeat or dull or self._room[lasts] <= 0):
            self._leave_out(at)
            return ""
        self._listed.add(attempt)
        self._room[lasts] -= len(line)
        return "\n".join([line, *quotes])

    def _line(self, at: int, attempt: str) -> str:
        """The step's number, the attempt and its outcome. A long path is given once."""
        transcript = self._transcript
        outcome = steps.outcome(transcript, at, self._draft.facts.can_recall).replace("\n", " ⏎ ")
        if (call := transcript.action(transcript.call_of[at])).effect is Effect.CHANGE:
            for path in calls.paths(call.text):
                outcome = outcome.replace(path, "…") if len(path) > 24 else outcome
        return f"{transcript.step_of[at]}. {attempt} → {outcome}"

    def _next_page(self, at: int) -> list[str]:
        """The cursors of a list that has not been read to its end."""
        if not (self._cursors and (found := pins.open_cursors(self._transcript, at))):
            return []
        self._cursors -= 1
        return ["It has a next page:", *map(lines.fenced, found)]

    def _users_words(self, at: int) -> list[str]:
        """An answer, a refusal or a message that came in a result or beside one."""
        words = self._transcript.answers.get(at, "")
        if not (words and self._takes_whole(words)):
            return []
        whole = words == self._transcript.items[at].text and at in self._transcript.call_of
        return ["Result:" if whole else "The harness passed on:", lines.fenced(words)]

    def _handed_in(self, at: int, call: Item) -> list[str]:
        """The arguments, if they are the answer with which a task ended."""
        transcript = self._transcript
        last = transcript.opens_turn(at + 1) and at + 1 not in transcript.guides
        if roles.hands_in(call, last) and self._takes_whole(call.text):
            return ["Arguments:", lines.fenced(call.text)]
        return []

    def _takes_whole(self, text: str) -> bool:
        if fits := len(text) <= self._whole_room:
            self._whole_room -= len(text)
        return fits

    def _quotes(self, at: int, shown: str) -> list[str]:
        """The quoted lines of an item, apart from what `shown` already says."""
        self._outliner.see(shown)
        return list(self._excerpts(at, shown))

    def _excerpts(self, at: int, shown: str) -> Iterator[str]:
        item, named, chance = self._transcript.items[at], None, self._chance(at)
        if not self._outliner.may_quote(chance):
            return
        command = calls.command(item.text) if item.kind is Kind.CALL else ""
        for text, heading in self._headed(at):
            if command and text.value not in command:
                continue
            rows = lines.split(text.value)
            if not (kept := self._outliner.likely(at, text.argument, rows, shown, chance)):
                continue
            if item.kind is Kind.RESULT:
                yield "Some lines of its result:"
                yield steps.quotable(self._transcript, at, "\n".join(numbered(rows, kept, "|")))
                continue
            if item.kind is Kind.CALL and named != heading:
                yield (named := heading)
            yield _with_gaps(rows, lines.with_starts(rows, kept))

    def _headed(self, at: int) -> Iterator[tuple[Text, str]]:
        """A change's new lines come first, so that none that it kept is quoted as replaced."""
        item = self._transcript.items[at]
        for text in texts(item):
            heading = f"Some lines of its {text.argument or 'input'}"
            if self._outliner.scorer.source(at, text.argument) is Source.REPLACED:
                yield text, REPLACED
            elif (
                item.kind is Kind.CALL and item.effect is Effect.CHANGE and _HUNK.search(text.value)
            ):
                removed, added = _REMOVED.findall(text.value), _ADDED.findall(text.value)
                size = f", which adds {len(added)} and removes {len(removed)}:"
                yield Text(_REMOVED.sub("", text.value), text.argument), heading + size
                yield Text("".join(removed), "old"), REPLACED
            else:
                yield text, f"{heading}:"

    def _chance(self, at: int) -> float:
        """The chance that the task goes on after all, which only a followed-up one has."""
        if not self._finished:
            return 1.0
        if (turn := self._transcript.turn_of[at]) not in self._draft.followed_up:
            return 0.0
        return min(DOUBT * self._outliner.scorer.goes_on(turn), 1.0)


def _heading(turn: int, request: str) -> str:
    said = lines.opening(" ".join(request.split()), REQUEST)
    return f"[request {turn + 1}: {said}]" if said else f"[request {turn + 1}]"


def _with_gaps(rows: list[str], kept: list[int]) -> str:
    """The kept rows as a quotation, with a mark wherever text between them is left out."""
    runs = lines.runs(kept)
    parts = [excerpt(rows, runs[0])]
    for above, below in pairwise(runs):
        skips = any(map(str.strip, rows[above.stop : below.start]))
        parts += [*"…" * skips, excerpt(rows, below)]
    return lines.fenced("\n".join(parts))
