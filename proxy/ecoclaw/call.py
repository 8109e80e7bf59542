"""One request's dealings with the model: the body of each round, recall, and the account."""

import asyncio
from typing import Any

from ecoclaw import accounts
from ecoclaw.accounts import Account, Size
from ecoclaw.bookkeeper import Bookkeeper
from ecoclaw.conversation import Conversation
from ecoclaw.exchanges import Exchanges
from ecoclaw.memories import Memories
from ecoclaw.protocols.base import Prompt, Reply, Round, Usage
from ecoclaw.records import Exchange, Link
from ecoclaw.situation import Situation
from ecoclaw.store import Owner
from ecoclaw.threads import Archive, Threads
from ecoclaw_policies import recall
from ecoclaw_policies.ledger import size
from ecoclaw_policies.plan import is_warm
from ecoclaw_policies.transcript import RECALL_TOOL, Item, Kind

RECALL_ROUNDS = 4  # then one round is refused its recall, and the next is allowed no tool at all


class Call:
    def __init__(
        self,
        situation: Situation,
        before: Conversation,
        after: Conversation,
        exchanges: Exchanges,
        threads: Threads,
        books: Bookkeeper,
        failure: str,
        memories: Memories | None = None,
    ) -> None:
        self._memories = memories if situation.memory_key else None
        self._situation, self._before, self._after = situation, before, after
        self._exchanges, self._threads, self._books = exchanges, threads, books
        self._protocol = situation.incoming.protocol
        self.streamed = situation.request.streamed
        self._observed = situation.settings.mode == "observe"
        held = len(situation.thread.link.calls) if situation.thread else 0  # the provider has these
        self._history = after.render(self._protocol, situation.request.messages)[held:]
        self._hidden: list[bytes] = []  # what has passed upstream since the prompt
        self._hidden_items: list[Item] = []
        self._usages: list[Usage | None] = []
        self._tokens = situation.fixed_tokens(after.entry.offered) + after.ledger.tokens
        decision = after.ledger.last
        self.account = Account(
            time=situation.time,
            tenant=situation.tenant,
            session=after.entry.session,
            model=situation.request.model,
            requests=1,
            checkpoints=int(bool(decision.checkpoint) and before is not after),
            fallbacks=int(bool(failure)),
            observed=int(self._observed),
            decision=after.key.hex(),
            note=failure or decision.checkpoint or decision.held,
        )

    @property
    def _serves_recall(self) -> bool:
        situation = self._situation
        inherited = bool(situation.thread) and not situation.request.cannot_offer
        return (self._after.entry.offered or inherited) and not self._observed

    def reply(self) -> Reply:
        """A reply's text is put together only where recall is hidden, and memory needs it too."""
        request = self._situation.request
        remembered = bool(self._memories) and not request.cannot_offer
        return self._protocol.reply(request, self._serves_recall or remembered)

    def body(self, host: str) -> bytes:
        """For the next round. `host` is the upstream's."""
        situation = self._situation
        if self._observed:
            return situation.body
        prompt = Prompt(
            system=situation.head.system,
            history=self._history,
            stable=situation.settings.stable_prefix,
            offer_recall=self._after.entry.offered,
            head=situation.head.digest.hex(),
            host=host,
            marked=situation.incoming.chain.marked,
            hidden=self._hidden,
            last_round=len(self._usages) > RECALL_ROUNDS,
        )
        return self._protocol.write(situation.request, prompt)

    async def follow(self, round: Round) -> bool:
        """Take a round's outcome and answer its recalls. True if the model must be asked again.

        After the last round, any hidden exchange is stored before this returns.
        """
        self._usages.append(round.usage)
        if self._memories and round.complete:
            self._check(await self._memories.keep(self._situation, self._after, round))
        request = self._situation.request
        continuable = bool(request.stored or request.conversation) and not self._situation.one_shot
        if not (round.complete and (self._serves_recall or continuable)):
            return False
        calls = self._hear(round.messages)
        recalls = [call for call in calls if call.tool == RECALL_TOOL and self._serves_recall]
        answers = self._protocol.results(await self._answer(recalls)) if recalls else []
        self._hear(answers)
        self.account.recalls += len(recalls)
        if recalls and recalls == calls and len(self._usages) <= RECALL_ROUNDS + 1:
            if len(self._usages) == 1:
                self._check(await self._exchanges.begin(self._owner, self._after))
            return True
        if self.account.recalls and not self._situation.thread:
            await self._keep_exchange()
        elif not self.account.recalls:
            self._exchanges.none_behind(self._after, self._hidden_items)
        if continuable and round.id:
            await self._keep_link(round, answers)
        return False

    def _hear(self, messages: list[bytes]) -> list[Item]:
        """Note what has passed upstream. Returns the calls in it that have no result yet."""
        items = [item for message in messages for item in self._protocol.parse(message)]
        self._hidden += messages
        self._hidden_items += items
        answered = {item.call_id for item in items if item.kind is Kind.RESULT}
        return [item for item in items if item.kind is Kind.CALL and item.call_id not in answered]

    @property
    def _owner(self) -> Owner:
        return Owner(self.account.tenant, self.account.session)

    def _check(self, stored: bool) -> None:
        self.account.fallbacks |= not stored

    async def _keep_exchange(self) -> None:
        exchange = Exchange(tuple(message.decode() for message in self._hidden))
        items = self._hidden_items
        self._check(await self._exchanges.keep(self._owner, self._after, items, exchange))

    async def _keep_link(self, round: Round, answers: list[bytes]) -> None:
        parse = self._protocol.parse
        link = self._link(
            id=round.id,
            calls=tuple(m.decode() for m in round.messages if parse(m)[0].kind is Kind.CALL),
            answers=tuple(message.decode() for message in answers),
            volatile=self._situation.head.volatile,
        )
        self._check(await self._threads.keep(self._situation, round.shown_id, link))

    def _link(self, **known: Any) -> Link:
        thread = self._situation.thread
        return Link(self.account.session, self._after.key, thread.key if thread else b"", **known)

    async def _answer(self, recalls: list[Item]) -> list[tuple[Item, str]]:
        if len(self._usages) > RECALL_ROUNDS:
            return [(call, recall.EXHAUSTED) for call in recalls]
        limits = (self._situation.settings.max_prompt_tokens, self._situation.price.window)
        used = self._tokens + sum(item.tokens for item in self._hidden_items)
        if self._situation.thread and (billed := self._usages[-1]):  # we know only what is new
            used = billed.prompt + billed.output
        room = min([recall.BUDGET, *(limit - used for limit in limits if limit)])
        share = room // len(recalls) - recall.MARGIN
        source = Archive(self._after.transcript)
        if self._situation.thread:
            source = await self._threads.archive(self._link())
        return [
            (call, await asyncio.to_thread(source.answer, call.text, share)) for call in recalls
        ]

    def close(self, failure: str = "") -> None:
        """Book the request, however it ended. A round that failed without a bill costs nothing."""
        if failure:
            self.account.note = failure
        if self._usages:
            price = self._situation.price
            accounts.settle(self.account, price, self._received(), self._sent(), self._usages)
        self._books.add(self.account)

    def _received(self) -> Size:
        situation, before, after = self._situation, self._before, self._after
        head = situation.head.client_tokens
        unchanged = 0
        if self._warm and before.entry.client_head == situation.head.client_digest:
            unchanged = head + before.ledger.last.received - before.hidden_tokens
        elif self._warm:
            unchanged = situation.request.tools.tokens
        history = after.ledger.last.received - after.hidden_tokens
        return Size(head + history + situation.trailer_tokens, unchanged)

    def _sent(self) -> Size:
        ledger, unchanged = self._after.ledger, 0
        if self._warm:
            new = size(ledger.last.slots) if self._before is not self._after else 0
            unchanged = self._tokens - self._situation.trailer_tokens - new
        return Size(self._tokens, unchanged)

    @property
    def _warm(self) -> bool:
        last = self._before.ledger.last
        return is_warm(
            last, self._after.ledger.last.head, self._situation.time, self._situation.cache
        )
