"""`RequestContext`: a parsed request with its settings, prices and learned restrictions."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ecoclaw.models import thinking
from ecoclaw.models.prices import Price
from ecoclaw.protocols import deferred
from ecoclaw.protocols.base import Deferral, Request
from ecoclaw.sessions.calibration import Calibration
from ecoclaw.sessions.caller import Caller
from ecoclaw.sessions.chain import digest
from ecoclaw.sessions.conversation import ClientHistory, Conversation
from ecoclaw.sessions.head import Head, read_head
from ecoclaw.sessions.known_limits import Change, Target
from ecoclaw.settings import Settings
from ecoclaw.store.records import NO_GROUP, NO_RESTRICTIONS, Entry, Group, ReplyLink, Restrictions
from ecoclaw_policies.history.item import Kind
from ecoclaw_policies.pauses import Traffic
from ecoclaw_policies.recall import tool as recall

UNKNOWN_TENANT = "?"  # could be anyone, so nothing is stored or looked up for it
_OF_THE_HEAD = frozenset({Change.TOOL, Change.PREFIX})
_KEPT_ONCE_ACCEPTED = _OF_THE_HEAD | {Change.DEFERRAL, Change.LATE_TOOL}


@dataclass(slots=True)
class Envelope:
    """What is known of a request besides its body."""

    tenant: str = ""
    credential: bytes = field(default=b"", repr=False)
    upstream: str = ""  # for people to read
    memory_key: str | None = None  # None leaves it to the settings
    replayed: float | None = None  # when a recorded request was first made
    caller: Caller = field(default_factory=Caller)
    bypassed: bool = False
    on_subscription: bool = False  # the credential is a login's, and no API key
    may_resend: bool = False  # it has a recognised API key, and a server that could warm its cache

    @property
    def payer(self) -> str:
        """Names the key's account, and is too short to give the key away."""
        return digest(self.tenant, self.credential, size=6).hex()


class HostedHistory(Struct, frozen=True):
    """The earlier part of a conversation, where the provider holds that."""

    key: bytes
    link: ReplyLink
    next_key: bytes  # for this request's own link, unless its reply's id gives that


class RequestContext(Struct, frozen=True):
    body: bytes
    history: ClientHistory
    head: Head
    price: Price
    settings: Settings
    tenant: str
    time: float
    cache_time: float  # the same, unless a replay says when the request was first made
    upstream: str = ""
    terms: Restrictions = NO_RESTRICTIONS  # what refusals have added to the settings
    calibration: Calibration = msgspec.field(default_factory=Calibration)
    hosted: HostedHistory | None = None
    caller: Caller = Caller()
    group: Group = NO_GROUP
    memory_key: str = ""  # empty unless this request is to be remembered
    scale: float = 1.0  # the upstream's tokens for each of ours
    payer: str = ""
    traffic: Traffic = msgspec.field(default_factory=Traffic)  # of the payer
    on_subscription: bool = False
    may_resend: bool = False
    agent: str = ""  # under which its use of tools is counted, if it is
    unused_tools: frozenset[str] = frozenset()  # which that agent has not called lately
    too_long: bool = False  # the upstream has said so of the request as it came
    failures: list[str] = msgspec.field(default_factory=list)  # of ours, which it went on without

    @property
    def request(self) -> Request:
        return self.history.request

    @property
    def depth(self) -> int:
        return len(self.request.messages)

    @property
    def limit(self) -> float:
        """The most tokens that a prompt may have, by the upstream's count."""
        limits = (self.settings.max_prompt_tokens, self.price.window)
        return min(filter(None, limits), default=math.inf)

    @property
    def target(self) -> Target:
        return Target(self.tenant, self.upstream, self.history.protocol.name, self.request.model)

    @property
    def binds(self) -> bool:
        return self.terms.binds or (thinking.binds(self.request.model) and not self.wants_thinking)

    @property
    def wants_thinking(self) -> bool:
        """Whether every call needs its thinking whatever the model's name, as at DeepSeek."""
        return self.terms.wants_thinking or "api.deepseek.com" in self.upstream

    def terms_after(self, last: Entry) -> Restrictions:
        """Combine the upstream's restrictions with the conversation's. An accepted head stays, and
        a refused one is tried again only where that invalidates no open thinking.
        """
        terms, own = self.terms, last.terms
        if own == terms == NO_RESTRICTIONS:
            return terms
        refuses = terms.refuses
        if last.session and not own.untouched:
            mid_turn = any(item.kind is Kind.RESULT for item in self.history.items(self.depth - 1))
            head = own.refuses if self.binds and mid_turn else own.refuses & refuses
            refuses = refuses - _KEPT_ONCE_ACCEPTED | head & _KEPT_ONCE_ACCEPTED
        return Restrictions(
            refuses,
            terms.binds,
            terms.window,
            fit=own.fit if own.fit and own.fit[0] == self.request.model else None,
            untouched=own.rest > 0 or (own.untouched and refuses >= _OF_THE_HEAD),
            parted=own.parted,
            adopted=own.adopted,
            wants_thinking=terms.wants_thinking,
            strikes=own.strikes,
            rest=max(own.rest - 1, 0),
        )

    def under(self, terms: Restrictions) -> RequestContext:
        """The context with its settings, head and window narrowed by these restrictions."""
        if terms == self.terms == NO_RESTRICTIONS:
            return self
        refuses = frozenset(Change) if terms.as_it_came else terms.refuses
        settings, head, price = self.settings, self.head, self.price
        limits = (
            settings.max_prompt_tokens,
            terms.fit and round(terms.fit[1] * self.scale),
        )
        changes = {
            "recall": settings.recall and Change.TOOL not in refuses,
            "stable_prefix": settings.stable_prefix and Change.PREFIX not in refuses,
            "max_prompt_tokens": min(filter(None, limits), default=None),
        }
        if not changes["stable_prefix"]:
            head = replace(read_head(self.request, stable=False), identity=head.identity)
        windows = filter(None, (terms.window, settings.context_window))
        price = replace(price, window=min(windows, default=price.window))
        settings = settings.model_copy(update=changes)
        return replace(self, settings=settings, head=head, price=price, terms=terms)

    def is_unseen(self, known: Conversation) -> bool:
        """Whether the history has replies to prompts that were not the ledger's."""
        return known.entry.terms.as_it_came or not known.is_just_before(self.history)

    @property
    def trailer_tokens(self) -> int:
        parse = self.history.protocol.parse
        return sum(item.tokens for message in self.request.trailer for item in parse(message))

    @property
    def steady_tokens(self) -> int:
        """How much of the client's head comes before its first volatile line."""
        given, tools = "".join(self.request.system), self.request.tools.tokens
        first = min((given.find(line) for line in self.head.volatile), default=0)
        return tools + (self.head.client_tokens - tools) * first // max(len(given), 1)

    def client_tokens(self, decided: Conversation) -> int:
        """The tokens of the request as the client sent it."""
        history = decided.received - decided.hidden_tokens
        return self.head.client_tokens + history + self.trailer_tokens

    def fixed_tokens(self, recalls: bool, deferred: tuple[str, ...]) -> int:
        """The tokens of our prompt, besides its history."""
        deferral = self.deferral(deferred)
        tools = recall.TOOL.tokens * recalls - (deferral.saving if deferral else 0)
        return self.head.tokens + self.trailer_tokens + tools

    def deferral(self, names: tuple[str, ...]) -> Deferral | None:
        """The deferral of these tools. They stay declared, except at OpenAI's own host, which alone
        is sure to accept a loaded tool that was never declared.
        """
        if not names:
            return None
        is_responses = self.history.protocol.name == "responses"
        declared = not (is_responses and "api.openai.com" in self.upstream)
        return deferred.of(self.request.tools.loaded, names, declared, declared and is_responses)
