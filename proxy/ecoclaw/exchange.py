"""Sends one request upstream, for as many rounds as it needs, and one reply to the client. The
server and the in-process client each supply their own transport.
"""

import asyncio
import codecs
import typing
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import NamedTuple

from ecoclaw import overflow
from ecoclaw.engine.engine import Engine
from ecoclaw.engine.passage import Passage
from ecoclaw.engine.refusals import OF_THE_BODY, error_message, read_refusal
from ecoclaw.engine.rounds import CLIENT_LEFT, RecallLoop
from ecoclaw.errors import EcoClawError
from ecoclaw.protocols.base import Protocol
from ecoclaw.protocols.registry import Endpoint
from ecoclaw.protocols.responses.threads import Lookup, NotServed
from ecoclaw.sessions.caller import Caller
from ecoclaw.sessions.request import Envelope
from ecoclaw.settings import Settings, memory_key
from ecoclaw.upstreams.base import Headers, Response, relayed
from ecoclaw.upstreams.credentials import is_subscription
from ecoclaw.wire import sse
from ecoclaw.wire.rawjson import off_loop

SESSION_HEADER = "x-ecoclaw-session"
BYPASS_HEADER = "x-ecoclaw-bypass"
MEMORY_HEADER = "x-ecoclaw-memory-key"
ERROR_BYTES = 2**16  # that are kept of an error which is being relayed
_JSON = {"Content-Type": "application/json"}


def envelope_of(headers: Headers, settings: Settings, credential: bytes, upstream: str) -> Envelope:
    """What a request's headers say of it. Raises `EcoClawError`."""
    named = headers.get(MEMORY_HEADER) if settings.memory else None
    try:
        key = named and memory_key(named)
    except ValueError as error:
        raise EcoClawError(f"{MEMORY_HEADER}: {error}") from None
    is_signed = headers.get("authorization", "").startswith("AWS4-")  # over the body too
    bypassed = is_signed or headers.get(BYPASS_HEADER, "0").lower() not in ("0", "false")
    return Envelope(
        credential=credential,
        upstream=upstream,
        memory_key=key,
        caller=Caller.of(headers),
        bypassed=bypassed,
        on_subscription=is_subscription(headers),
    )


async def prepare(
    engine: Engine, endpoint: Endpoint, body: bytes, envelope: Envelope, host: str
) -> RecallLoop | Passage:
    """Plan a POST, or pass it through. Raises `NotJson`, `RecursionError` or `Declined`."""
    protocol, text = endpoint.protocol, body.removeprefix(codecs.BOM_UTF8)
    if endpoint.use == "rewritten":
        work = await engine.prepare(protocol, text, envelope)
        return work._replace(body=body) if isinstance(work, Passage) else work
    loop = await engine.preview(protocol, text, envelope) if endpoint.use == "counted" else None
    return Passage(await loop.body(host) if loop else body)


class Sender(NamedTuple):
    """Sends a body, or a lookup, to the upstream with the client's path and headers."""

    name: str  # of the upstream, for people to read
    host: str
    send: Callable[[bytes | Lookup], AbstractAsyncContextManager[Response]]


class Client(typing.Protocol):
    """Where the reply goes: either `whole`, or `begin` followed by `write`s."""

    def whole(self, status: int, headers: Headers, body: bytes) -> None: ...

    async def begin(self, status: int, headers: Headers) -> None: ...

    def write(self, chunk: bytes) -> Awaitable[None]: ...

    def hang_up(self) -> None:
        """End a response that has begun, so that it does not look finished."""


class Exchange:
    """Sends a request upstream and its reply to the client, whether we planned it or not."""

    def __init__(
        self, work: RecallLoop | Passage, protocol: Protocol, upstream: Sender, client: Client
    ) -> None:
        self._protocol, self._upstream, self._client = protocol, upstream, client
        self._way = self._for(work)

    async def run(self) -> None:
        if loop := await self._way.run():
            self._way = self._for(loop)
            await self._way.run()

    async def fail(self, reason: str) -> None:
        """Tell the client that the upstream has failed."""
        await self._way.fail(reason)

    def close(self, failure: str = "") -> None:
        """Write the request's account, however it ended."""
        self._way.close(failure)

    def _for(self, work: RecallLoop | Passage) -> "_Rounds | _AsItCame":
        if isinstance(work, Passage):
            return _AsItCame(work, self._protocol, self._upstream, self._client)
        return _Rounds(work, self._protocol, self._upstream, self._client)


class _AsItCame:
    """Relays the client's own request, and each chunk of the reply."""

    def __init__(
        self, passage: Passage, protocol: Protocol, upstream: Sender, client: Client
    ) -> None:
        self._passage, self._protocol = passage, protocol
        self._upstream, self._client = upstream, client
        self._failure, self._begun = "", False
        self._error = b""  # the body of the upstream's

    async def run(self) -> RecallLoop | None:
        """Returns a shorter request to send instead, if the upstream finds this one too long."""
        body, hear, _, plan = self._passage
        async with self._upstream.send(body) as answer:
            self._failure = f"the upstream answered {answer.status}" * (answer.status != 200)
            if plan and answer.status in OF_THE_BODY:
                refusal = read_refusal(answer.status, error := await answer.read())
                self._error = error
                loop = await plan() if refusal and refusal.too_long else None
                if loop and await loop.shortens(answer.status, error):
                    return loop
                self._client.whole(answer.status, relayed(answer.headers), error)
                return None
            if plan and (error := await overflow.in_stream(answer, body)):
                loop = await plan()
                if loop and await loop.shortens(400, error):
                    return loop
            self._begun = True
            await self._client.begin(answer.status, relayed(answer.headers))
            async for chunk in answer.chunks:
                if hear:
                    hear(chunk)
                if self._failure and len(self._error) < ERROR_BYTES:
                    self._error += chunk
                await self._client.write(chunk)
        return None

    async def fail(self, reason: str) -> None:
        self._failure = reason
        if self._begun:
            self._client.hang_up()
        else:
            self._client.whole(502, _JSON, self._protocol.error(502, f"ecoclaw: {reason}"))

    def close(self, failure: str) -> None:
        if self._passage.book:
            error = error_message(self._error, self._passage.body)
            self._passage.book(failure or self._failure, error)


class _Rounds:
    """Sends a planned request, and sends again after each reply that only asks for a recall."""

    def __init__(
        self, loop: RecallLoop, protocol: Protocol, upstream: Sender, client: Client
    ) -> None:
        self._loop, self._protocol = loop, protocol
        self._upstream, self._client = upstream, client
        self._reply = loop.reply()
        self._streaming = False
        self._failure = CLIENT_LEFT
        self._sent = b""
        self._error = b""  # the upstream's in this round: a body, or an event's data
        self._size = 0  # of all that the model has sent

    async def run(self) -> RecallLoop | None:
        while await self._round():
            pass
        return None

    async def fail(self, reason: str) -> None:
        self._failure, error = reason, self._protocol.error(502, f"ecoclaw: {reason}")
        if self._streaming:
            await self._break(error)
        else:
            self._client.whole(502, self._stamped(_JSON), error)

    def close(self, failure: str) -> None:
        failure = failure or self._failure
        self._loop.close(failure, failure and error_message(self._error, self._sent))

    async def _round(self) -> bool:
        """Run one round. True if another is needed."""
        self._error = b""
        body = self._sent = await self._loop.body(self._upstream.host)
        async with self._upstream.send(body) as answer:
            error = b"" if self._streaming else await overflow.in_stream(answer, body)
            if error and await self._retried(400, error):
                return True
            if answer.status == 200 and self._is_stream(answer):
                # As a task of its own, so that each event does not wake all of its callers too.
                await asyncio.create_task(self._relay_events(answer))
            elif not await self._take(answer, whole := await answer.read()):
                self._failure = f"the upstream answered {answer.status}, with no reply in it"
                self._error = whole
                if self._streaming:
                    await self._loop.refused_late(body, answer.status, whole)
                    await self._break(self._as_error(answer.status, whole))
                elif await self._retried(answer.status, whole):
                    return True
                else:
                    self._client.whole(answer.status, self._stamped(answer.headers), whole)
                return False
        round = await off_loop(self._size, self._reply.end_round)
        if await self._loop.follow(round):
            return True
        if not round.complete:
            broke = f"the stream from {self._upstream.name} ended before its reply did"
            await self.fail(round.fault or broke)
            return False
        self._failure = ""
        ending = await off_loop(self._size, self._reply.close)
        if self._streaming:
            await self._client.write(ending)
        else:
            self._client.whole(answer.status, self._stamped(answer.headers), ending)
        return False

    async def _retried(self, status: int, error: bytes) -> bool:
        """Whether the refused request is to be sent again in another form."""
        if is_retried := await self._loop.refused(self._sent, status, error, self._fetch):
            self._reply, self._failure = self._loop.reply(), CLIENT_LEFT
        return is_retried

    async def _fetch(self, lookup: Lookup) -> bytes:
        async with self._upstream.send(lookup) as answer:
            if answer.status != 200:
                raise NotServed
            return await answer.read()

    def _is_stream(self, answer: Response) -> bool:
        """Whether the response is an event stream. Some upstreams send no content type."""
        if "Content-Type" not in answer.headers:
            return self._loop.streamed
        return answer.content_type == "text/event-stream"

    async def _take(self, answer: Response, body: bytes) -> bool:
        self._size += len(body)
        if answer.status == 200 and not self._streaming:
            with suppress(ValueError):
                await off_loop(len(body), self._reply.take, body)
                return True
        return False

    async def _relay_events(self, answer: Response) -> None:
        if not self._streaming:
            self._streaming = True
            await self._client.begin(answer.status, self._stamped(answer.headers))
        framer, skim, write = sse.Framer(), self._reply.skim, self._client.write
        async for chunk in answer.chunks:
            self._size += len(chunk)
            if framer.between_events and skim(chunk):
                await write(chunk)
            elif events := framer.feed(chunk):
                await self._feed(events)
        await self._feed(framer.finish())

    async def _feed(self, events: list[sse.Event]) -> None:
        size = sum([len(event.raw) for event in events])
        for event in events:
            if event.data and b'"error"' in event.data:
                self._error = event.data
        if shown := await off_loop(size, b"".join, map(self._reply.feed, events)):
            await self._client.write(shown)

    def _stamped(self, given: Headers) -> Headers:
        headers = relayed(given)
        headers[SESSION_HEADER] = self._loop.account.session
        return headers

    def _as_error(self, status: int, body: bytes) -> bytes:
        """The upstream's own error if a client could parse it, or else one of ours around it."""
        if body.lstrip().startswith(b"{") and b'"error"' in body:
            return body
        text = body[:500].decode(errors="replace")
        return self._protocol.error(
            502, f"ecoclaw: {self._upstream.name} answered {status}: {text}"
        )

    async def _break(self, error: bytes) -> None:
        """Send an error and hang up, so that no client takes a broken stream for a whole one."""
        if event := self._reply.fail(error):
            with suppress(ConnectionError):
                await self._client.write(event)
            self._client.hang_up()
