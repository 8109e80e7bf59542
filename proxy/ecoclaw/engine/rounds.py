"""The recall loop of a planned request: writes each body, answers recalls, writes the account."""

from functools import partial
from itertools import takewhile

from msgspec.structs import replace

from ecoclaw.accounts import Account
from ecoclaw.engine import evidence
from ecoclaw.engine.answers import Answerer, Made
from ecoclaw.engine.held_history import HeldHistory
from ecoclaw.engine.prompt_sizes import PromptSizes
from ecoclaw.engine.quiet import KeyEntry, Quiet
from ecoclaw.engine.refusals import read_refusal
from ecoclaw.engine.retries import Retries
from ecoclaw.errors import fell_back
from ecoclaw.protocols import markers
from ecoclaw.protocols.base import Answer, Prompt, Reply, Round, Usage
from ecoclaw.protocols.choices import ScreenedChoices
from ecoclaw.protocols.responses.threads import Fetch
from ecoclaw.protocols.screen import ScreenedReply
from ecoclaw.protocols.written import ScreenedText
from ecoclaw.sessions import caching, shared_prefixes, tool_list, treatment
from ecoclaw.sessions.known import Sessions
from ecoclaw.sessions.known_limits import Change
from ecoclaw.store import Owner
from ecoclaw.store.records import CacheUse, HiddenRecall, Hour
from ecoclaw.store.writer import AccountWriter
from ecoclaw.wire.rawjson import off_loop
from ecoclaw_policies.history.item import Item, Kind
from ecoclaw_policies.history.open_calls import unanswered
from ecoclaw_policies.recall import copies
from ecoclaw_policies.recall import tool as recall

RECALL_ROUNDS = 4  # then one round is refused its recall, and the next is allowed no tool at all
CLIENT_LEFT = "the client left"


class RecallLoop:
    def __init__(self, retries: Retries, sessions: Sessions, account_writer: AccountWriter) -> None:
        self._retries, self._sessions, self._account_writer = retries, sessions, account_writer
        context = retries.context
        self._protocol, self.streamed = context.history.protocol, context.request.streamed
        self._held = HeldHistory(sessions.hosted, context, retries.after)
        self._usages: list[Usage | None] = []
        self._key_entry = KeyEntry(sessions.keys, context, retries.before, retries.after)
        self._sent = b""  # in the last round
        self.quiet: Quiet | None = None  # once it is closed, if its cache may be kept warm
        self.account = Account(
            time=context.time,
            tenant=context.tenant,
            session=retries.after.entry.session,
            model=context.request.model,
            requests=1,
            arm=context.group.arm,
            conversation=context.group.conversation,
        )
        self._begin()

    def _begin(self) -> None:
        """Set up for the current attempt of `Retries`."""
        context, before, after = self._retries.context, self._retries.before, self._retries.after
        self._context = self._held.context = context
        self._after = self._held.decided = after
        self._history = self._held.input(after.render(self._protocol, context.request.messages))
        if before.entry.stem:
            shared_prefixes.anchor(self._history)
        self._hidden: list[bytes] = []  # what has passed upstream since the prompt
        self._hidden_items: list[Item] = []
        self._begun: list[bytes] = []  # what the model had said when the provider paused it
        self._rounds = len(self._usages)  # of this reply, with those before any pause
        self._resumes = True
        self._answered = False  # whether the model has had a result that the client never saw
        decision, account = after.ledger.last, self.account
        self._answerer = Answerer(context, after, account)
        has_markers = self._answerer.watching and not self._retries.note
        self._treatment = treatment.once_decided(context, after, has_markers)
        self._answerer.on_duty &= self._treatment.sends_ours
        use = CacheUse(after.entry.cache.hour) if before is after else after.entry.cache
        self._sizes = PromptSizes(context, caching.of(context, self._treatment, use), before, after)
        account.checkpoints = int(bool(decision.checkpoint) and before is not after)
        account.decision, account.observed = after.key.hex(), int(self._treatment.observed)
        account.note = self._retries.note or decision.checkpoint or decision.held

    async def refused(
        self, sent: bytes, status: int, error: bytes, fetch: Fetch | None = None
    ) -> bool:
        """Take the upstream's error, of which the client has seen nothing. True if there is another
        request to try, with a new `reply()`.
        """
        refusal, context = read_refusal(status, error, self._context.body), self._context
        if not (refusal and self._treatment.retries) or (
            self._usages and context.request.conversation
        ):
            return False
        try:
            is_full = refusal.too_long and not self._usages
            if is_full and fetch and await self._held.leave_out_recalls(fetch):
                self._retries.noted("a thread as too long, so it went without our recalls")
            elif not await self._retries.retry(refusal, sent):
                return False
            await off_loop(len(context.body), self._begin)
        except Exception as failure:  # noqa: BLE001 (the client gets the refusal)
            context.failures.append(fell_back(failure))
            return False
        self.account.refusals += 1
        return True

    async def shortens(self, status: int, error: bytes) -> bool:
        """Take the refusal of the client's own request. True if we have a shorter one."""
        if not await self.refused(self._context.body, status, error):
            self.account.refusals += 1
        return self._after.ledger.tokens < self._after.received and self._treatment.sends_ours

    async def refused_late(self, sent: bytes, status: int, error: bytes) -> None:
        """Take a refusal in mid-stream, so that the client's own retry goes in another form."""
        if await self.refused(sent, status, error):
            await self._retries.broke_stream()

    @property
    def _serves_recall(self) -> bool:
        """Whether we answer recalls: if the tool is listed, or earlier messages show it."""
        context = self._context
        is_known = context.hosted or (context.terms.adopted and context.request.tools.spans)
        inherited = bool(is_known) and not context.request.cannot_offer
        return (self._after.entry.offered or inherited) and self._treatment.sends_ours

    def reply(self) -> Reply:
        """A reader for the reply. It assembles the text only where that is needed."""
        request = replace(self._context.request, deferred=frozenset(self._after.entry.deferred))
        new_reply = partial(self._protocol.reply, request)
        if self._answerer.in_prose and self._answerer.watching:
            return ScreenedText(partial(new_reply, True), self._answerer)
        if request.choices and self._answerer.watching:
            one_choice = partial(new_reply, True)
            return ScreenedChoices(request.choices, new_reply(False), one_choice, self._answerer)
        remembered = (
            bool(self._context.memory_key or self._after.entry.values or self._treatment.warms)
            and not request.cannot_offer
        )
        hides = self._serves_recall or remembered or self._answerer.watching
        return ScreenedReply(partial(new_reply, hides), self._answerer)

    async def body(self, host: str) -> bytes:
        """The request body for the next round. `host` is the upstream's."""
        self._sent = await self._prompt(host)
        if (hour := self._sizes.caching.use.hour) and self._treatment.lengthens:
            lengthen = markers.for_an_hour if hour is Hour.ALL else markers.head_for_an_hour
            self._sent = bytes(await off_loop(len(self._sent), lengthen, self._sent))
        return self._sent

    async def _prompt(self, host: str) -> bytes:
        context = self._context
        if self._treatment.sends_ours:
            try:
                if context.request.continuation and not self._usages:
                    await self._resume(context.request.continuation)
                return await off_loop(
                    len(context.body) + sum(map(len, self._hidden)), self._written, host
                )
            except Exception as error:  # noqa: BLE001 (the client's own request goes instead)
                context.failures.append(fell_back(error))
                self._treatment = treatment.as_it_came(self._treatment)
                self._answerer.on_duty = False
        asking = self._treatment.asks_usage and self._protocol.asking_usage(context.request, host)
        return asking or context.body

    async def _resume(self, token: str) -> None:
        """Restore a paused reply's hidden rounds, since its token needs the same prompt."""
        passed = await self._sessions.recalls.paused(self._after, token)
        kinds = [self._protocol.parse(message)[0].kind for message in passed]
        sent = max((at for at, kind in enumerate(kinds, 1) if kind is Kind.RESULT), default=0)
        self._hear(passed[:sent])
        self._begun, self._answered = passed[sent:], sent > 0
        self._rounds = kinds.count(Kind.RESULT)
        self._answerer.resume(self._hidden_items)

    def _written(self, host: str) -> bytes:
        context, request = self._context, self._context.request
        entry = self._after.entry
        recalls = [recall.TOOL] * self._after.shows_recall
        deferral = context.deferral(entry.deferred)
        prompt = Prompt(
            system=context.head.system,
            history=self._history,
            stable=context.settings.stable_prefix,
            own_tools=([] if entry.late else recalls) + ([deferral.loader] if deferral else []),
            late_tools=recalls if entry.late else (),
            deferral=deferral,
            head=context.head.digest.hex(),
            host=host,
            marked=context.history.chain.marked,
            takes_breakpoints=context.price.takes_breakpoints,
            asks_usage=self._treatment.asks_usage,
            lasts=self._sizes.goes_on,
            hidden=self._hidden,
            last_round=self._rounds > RECALL_ROUNDS,
            resumes=self._resumes,
            screened=self._answerer.watching and bool(request.tools.spans),
        )
        if self._held.resent is not None:
            request = replace(request, previous="")
        written = self._protocol.write(request, prompt)
        if context.price.sells_hour and not markers.may_hold(context.body):
            self._sizes = replace(self._sizes, supplied=markers.may_hold(written))
        return written

    async def follow(self, round: Round) -> bool:
        """Take a round's outcome and answer its recalls. True if the model must be asked again.

        After the last round, any hidden exchange is stored before this returns.
        """
        self._usages.append(round.usage)
        if self._treatment.warms:
            self._key_entry.hear([i for each in round.messages for i in self._protocol.parse(each)])
        self._rounds, self._resumes = self._rounds + 1, False
        if len(self._usages) == 1 and round.usage and self._after.entry.deferred:
            await self._check_deferral(round.usage)
        if len(self._usages) == 1 and (round.usage or round.complete) and not self._context.hosted:
            await self._calibrate(round.usage)
        if round.complete and self._treatment.retries:
            await self._retries.accepted(round)
        if len(self._usages) == 1 and round.complete:
            await self._sessions.tool_use.note(self._context, self._retries.before, self._after)
        if self._context.memory_key and round.complete:
            self._check(await self._sessions.memories.keep(self._context, self._after, round))
        request = self._context.request
        continuable = bool(request.stored or request.conversation) and self._treatment.keeps_text
        is_needed = self._serves_recall or continuable or self._answerer.watching
        if not (round.complete and (is_needed or self._after.entry.values)):
            return False
        said, self._begun = [*self._begun, *round.messages], []
        made = await off_loop(sum(map(len, said)), self._hear, said)
        recalls = [
            each for each in made if self._serves_recall and self._answerer.is_for_us(each[0])
        ]
        if round.continuation and not round.withheld:
            token = round.continuation
            self._check(
                await self._sessions.recalls.pause(self._owner, self._after, token, self._hidden)
            )
            if recalls:  # they are answered once the reply is whole
                return False
        withheld = round.messages if round.withheld else []
        ours = [each for each in made if each in recalls or each[1] in withheld]
        answers = self._protocol.results(await self._answer(ours)) if ours else []
        if withheld and self._answerer.in_prose:
            answers = [self._protocol.user_message(copies.COPIED_IN_PROSE)]
        self._hear(answers)
        if answers:
            self._answered, asked = True, dict.fromkeys(message for _, message in ours)
            name = await self._sessions.recalls.log(self._owner, [*asked, *answers])
            self.account.rounds = f"{self.account.rounds} {name}".lstrip()
        if answers and not unanswered(self._hidden_items) and self._rounds <= RECALL_ROUNDS + 1:
            if len(self._usages) == 1:
                self._check(await self._sessions.recalls.begin(self._owner, self._after))
            return True
        await self._keep_reply()
        if continuable and round.id:
            marked = self._answerer.marked if self._treatment.sends_ours else None
            link = self._held.link(round, answers, marked)
            self._check(await self._sessions.hosted.keep(self._context, round.shown_id, link))
        return False

    async def _calibrate(self, usage: Usage | None) -> None:
        calibration = self._context.calibration
        if usage:
            ours = self._sizes.billed(not self._treatment.sends_ours).tokens
            calibration.counted(ours, usage.prompt)
        await self._sessions.calibrations.keep(calibration, self._owner, self._after)

    async def _check_deferral(self, usage: Usage) -> None:
        """Stop deferring, and booking a saving for it, at a gateway that bills for every tool."""
        context, limits = self._context, self._sessions.known_limits
        is_ignored = Change.DEFERRAL in limits.terms(context.target).refuses
        goes_on = self._sizes.before.key or context.request.previous
        opens = self._treatment.sends_ours and not (is_ignored or goes_on)
        if opens and tool_list.is_deferral_ignored(context, self._sizes.sent, usage.prompt):
            is_ignored = True
            await limits.learn(context.target, Change.DEFERRAL)
        self._sizes = replace(self._sizes, undeferred=is_ignored)

    async def _keep_reply(self) -> None:
        """Store what the next request needs to know of the reply that has just ended."""
        sessions, context = self._sessions, self._context
        after, items = self._after, self._hidden_items
        if context.binds and self._treatment.sends_ours and self._treatment.edits:
            await sessions.own_signatures.keep(self._owner, items)
        if self._answerer.in_prose:  # the client has seen nothing of a refused round
            items = list(takewhile(lambda item: item.kind is not Kind.USER, items[::-1]))[::-1]
        if after.entry.values and after.key and not context.hosted:
            link = context.history.chain.links[-1]
            await sessions.lineage.keep(
                self._owner, context.time, link, context.head, items, after.key
            )
        if not self._answered:
            sessions.recalls.none_behind(after, items)
        elif not (context.hosted or context.request.choices):
            exchange = HiddenRecall(tuple(message.decode() for message in self._hidden))
            self._check(await sessions.recalls.keep(self._owner, after, items, exchange))

    def _hear(self, messages: list[bytes]) -> list[Made]:
        """Record messages exchanged with the model. Returns their unanswered calls."""
        parsed = [(item, message) for message in messages for item in self._protocol.parse(message)]
        self._hidden += messages
        self._hidden_items += (item for item, _ in parsed)
        waiting = unanswered(item for item, _ in parsed)
        return [(item, message) for item, message in parsed if item in waiting]

    @property
    def _owner(self) -> Owner:
        return Owner(self.account.tenant, self.account.session)

    def _check(self, stored: bool) -> None:
        self.account.fallbacks |= not stored

    async def _answer(self, made: list[Made]) -> list[Answer]:
        if self._rounds > RECALL_ROUNDS:
            return await self._answerer.answer(made, None, 0)
        used = self._sizes.sent.tokens + sum(item.tokens for item in self._hidden_items)
        used = round(used * self._context.scale)
        if self._context.hosted and (billed := self._usages[-1]):  # we know only what is new
            used = billed.prompt + billed.output
        source = self._answerer.archive()
        if self._context.hosted:
            source = await self._held.archive()
        return await self._answerer.answer(made, source, self._context.limit - used)

    def close(self, failure: str = "", error: str = "") -> None:
        """Write the account, however it ended. A round that failed unbilled costs nothing."""
        account, failures = self.account, self._context.failures
        account.note = failure or next(iter(failures), account.note)
        account.fallbacks |= bool(failures)
        account.failed = int(failure not in ("", CLIENT_LEFT))
        if account.failed and treatment.keeps_errors(self._context.settings):
            account.error = error
        if self._treatment.keeps_text:
            evidence.note_opening(account, self._context, self._after)
        if self._sizes.before is not self._after:
            evidence.note_signs(account, self._after.ledger.last)
        if self._usages and not account.failed:
            account.unbilled = int(None in self._usages)
            evidence.note_step(account, self._context, self._treatment, self._after.transcript)
        if self._usages:
            self._sizes.settle(account, self._usages, not self._treatment.sends_ours)
        if self._usages and not self._treatment.observed:
            self._key_entry.add(self._treatment, self._sizes, account)
        if self._usages and self._treatment.warms and not failure:
            self.quiet = self._key_entry.quiet(self._sizes, self._usages[-1], self._sent)
        self._account_writer.add(self.account)

    @property
    def follows(self) -> list[str]:
        """The conversations that this request continues, whose warming can stop."""
        return self._key_entry.follows if self._treatment.has_sequel else []
