"""Sizes the prompt as received and as sent, by our own count, and fills in the account."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace
from propcache.api import cached_property

from ecoclaw import accounts
from ecoclaw.accounts import Account, cost
from ecoclaw.baseline import Billed, Size
from ecoclaw.engine import breakdown
from ecoclaw.protocols.base import HOUR, Usage
from ecoclaw.sessions.caching import Caching, lost_share, shares_head, stores_prefixes
from ecoclaw.sessions.calibration import Calibration
from ecoclaw.sessions.conversation import Conversation
from ecoclaw.sessions.request import RequestContext
from ecoclaw.store.records import Hour
from ecoclaw_policies.ledger import size


class PromptSizes(Struct, frozen=True, dict=True):
    context: RequestContext
    caching: Caching
    before: Conversation
    after: Conversation
    supplied: bool = False  # the only cache markers are ours
    undeferred: bool = False  # the upstream bills for deferred tools too

    @property
    def goes_on(self) -> bool:
        """Whether the client has been seen to extend its history, and not replace its end."""
        return bool(self.before.key) and not self.before.entry.stem

    @property
    def pause(self) -> float:
        """Seconds since the conversation's last request."""
        if self._found_warm:
            return 0.0
        return self.context.cache_time - self.before.ledger.last.time

    @property
    def _found_warm(self) -> int:
        return 0 if self.before is self.after else self.after.entry.found_warm

    @cached_property
    def received(self) -> Size:
        context, before, after = self.context, self.before, self.after
        head, unchanged = context.head.client_tokens, 0
        if extends := before.entry.client_head == context.head.client_digest:
            unchanged = head + before.received - before.hidden_tokens
            if before.entry.stem and not stores_prefixes(context):
                unchanged, extends = head, False
        elif self._same_head:
            unchanged = context.steady_tokens
        if self._found_warm:
            unchanged, extends = head + self._found_warm, True
        tokens = context.client_tokens(after)
        expired = self.caching.client.has_expired(self.pause)
        size = Size(tokens, unchanged, head, extends, expired, uncached=self.supplied)
        return replace(
            size, head_expired=self.caching.use.head_expired and not shares_head(context)
        )

    @cached_property
    def sent(self) -> Size:
        context, ledger = self.context, self.after.ledger
        if self._found_warm and self.after.entry.terms.adopted:
            return self.received
        deferral = context.deferral(self.after.entry.deferred)
        fixed = context.fixed_tokens(self.after.shows_recall, self.after.entry.deferred)
        if deferral and self.undeferred:
            fixed, deferral = fixed + deferral.saving + deferral.loader.tokens, None
        head, repeated = fixed - context.trailer_tokens, self.before is self.after
        kept = ledger.tokens - (0 if repeated else size(ledger.last.slots))
        unchanged = head + kept if self._same_head else 0
        extends = repeated or not ledger.last.checkpoint
        expired = self.caching.ours.has_expired(self.pause)
        sent = Size(fixed + ledger.tokens, unchanged, head, extends, expired, self._lengthens)
        return replace(sent, deferred=deferral.saving) if deferral else sent

    def billed(self, untouched: bool) -> Size:
        """The size of what was sent: the client's own prompt if `untouched`, or else ours."""
        if not untouched:
            return self.sent
        expired = self.caching.ours.has_expired(self.pause)
        return replace(self.received, expired=expired, lengthened=self._lengthens)

    @property
    def _lengthens(self) -> bool:
        return self.caching.use.hour > Hour.NOTHING

    def settle(self, account: Account, usages: Sequence[Usage | None], untouched: bool) -> None:
        """Fill in `account`, and note what the usage shows of the upstream."""
        context, received = self.context, self.received
        billed = self.billed(untouched)
        if not account.observed:
            received = replace(received, shared=lost_share(context, self.after))
        other = self.sent if account.observed else received
        first, *later = (self._with_lifetime(usage, billed) for usage in usages)
        # Of a history that the provider holds, we count only what is new.
        calibration = Calibration() if context.hosted else context.calibration
        reading = Billed(first, billed, context.price, calibration.rate, calibration.caches)
        accounts.settle(account, reading, other, later, context.cache_time)
        price = accounts.as_billed(context.price, first, context.cache_time)
        ours = other if account.observed else billed
        breakdown.attribute(account, reading, price, received, ours, self.before, self.after)
        own = first.prompt + round((received.tokens - billed.tokens) * calibration.rate)
        if first.prompt <= (context.price.window or own) < own:
            account.outgrown = own
        if self.caching.long and not billed.lengthened and price.known and price.sells_hour:
            hourly = reading.for_an_hour(revived=billed.expired and self.pause < HOUR)
            account.hour_saving = cost(first, price) - cost(hourly, price)
        if self.caching.use.warmings and reading.held and received.expired and price.known:
            cold, warm = (
                reading.instead(received),
                reading.instead(replace(received, expired=False)),
            )
            account.warming_earned = cost(cold, price) - cost(warm, price)
        if lifetime := self.caching.asked.seconds:
            account.warm_until = context.cache_time + lifetime
        if (
            reading.held is not None
            and self.before is not self.after
            and not (self._found_warm or billed.expired != received.expired)
        ):
            calibration.paused(self.pause, reading.held)

    def _with_lifetime(self, usage: Usage | None, size: Size) -> Usage:
        """The usage with its one-hour writes, which only Anthropic reports itself."""
        usage = usage or Usage(size.tokens)
        if usage.written_for_hour or not (size.lengthened or self.caching.writes_for_long):
            return usage
        if self.caching.use.hour is Hour.HEAD:
            return replace(
                usage, written_for_hour=0 if usage.cached else min(size.head, usage.written)
            )
        return replace(usage, written_for_hour=usage.written)

    @property
    def _same_head(self) -> bool:
        return self.before.ledger.last.head == self.after.ledger.last.head
