"""One request as it was read, and what follows from it for planning."""

from dataclasses import dataclass, replace
from itertools import groupby

from ecoclaw.conversation import Conversation, Incoming
from ecoclaw.head import Head
from ecoclaw.prices import Price
from ecoclaw.protocols.base import Request
from ecoclaw.settings import Settings
from ecoclaw_policies import recall
from ecoclaw_policies.policy import Cache, Occasion
from ecoclaw_policies.transcript import FROM_MODEL


@dataclass(frozen=True)
class Situation:
    body: bytes
    incoming: Incoming
    head: Head
    price: Price
    settings: Settings
    tenant: str
    time: float

    @property
    def request(self) -> Request:
        return self.incoming.request

    @property
    def depth(self) -> int:
        return len(self.request.messages)

    @property
    def one_shot(self) -> bool:
        return not self.request.tools.spans and not self.incoming.chain.replied

    @property
    def trailer_tokens(self) -> int:
        parse = self.incoming.protocol.parse
        return sum(item.tokens for message in self.request.trailer for item in parse(message))

    @property
    def cache(self) -> Cache:
        seconds = self.settings.cache_seconds or self.request.cache_seconds
        return replace(self.price.cache, seconds=seconds) if seconds else self.price.cache

    def fixed_tokens(self, offered: bool) -> int:
        return self.head.tokens + self.trailer_tokens + (recall.tool_tokens() if offered else 0)

    def offers_recall(self, known: Conversation) -> bool:
        """A tool that cannot be used this once stays listed, since the list is cached too."""
        request = self.request
        if request.cannot_offer or not (self.settings.recall and request.tools.spans):
            return False
        return not request.cannot_recall or known.entry.offered

    def occasion(self, known: Conversation, no_cuts: str = "") -> Occasion:
        request, offered = self.request, self.offers_recall(known)
        new = (self.incoming.items(index)[0].kind for index in range(known.depth, self.depth))
        replies = sum(spoke for spoke, _ in groupby(kind in FROM_MODEL for kind in new))
        return Occasion(
            time=self.time,
            head=self.head.digest.hex() + ("+recall" if offered else ""),
            fixed_tokens=self.fixed_tokens(offered),
            volatile=self.head.volatile,
            cache=self.cache,
            window=self.price.window,
            has_tools=bool(request.tools.spans),
            can_recall=offered,
            no_cuts=no_cuts or (request.cannot_recall if request.tools.spans else ""),
            unseen=replies > (1 if known.key else 0),
        )
