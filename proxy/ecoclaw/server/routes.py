"""The handler for the model APIs: picks the protocol and the upstream, and relays the reply."""

from contextlib import suppress

from aiohttp import web
from aiohttp.web_protocol import RequestPayloadError

from ecoclaw import urls
from ecoclaw.engine.engine import Declined, Engine
from ecoclaw.engine.passage import Passage
from ecoclaw.engine.rounds import RecallLoop
from ecoclaw.errors import EcoClawError
from ecoclaw.exchange import envelope_of, prepare
from ecoclaw.keepalive import KeepAlive, may_resend
from ecoclaw.protocols.base import Protocol
from ecoclaw.protocols.registry import Endpoint, endpoint_at
from ecoclaw.server.access import credentials
from ecoclaw.server.limits import Refused, body_of
from ecoclaw.server.relay import refusal, relay
from ecoclaw.sessions.request import Envelope
from ecoclaw.upstreams.base import Upstream
from ecoclaw.upstreams.routing import NoRoute, Routing, own_upstream
from ecoclaw.wire.rawjson import NotJson

TIME_HEADER = "x-ecoclaw-time"
YEAR_9999 = 253_370_764_800
TENANT = web.RequestKey("tenant", str)
UPSTREAM_HOST = web.RequestKey("upstream_host", str)


def endpoint_of(request: web.Request) -> Endpoint:
    return endpoint_at(request.path, request.headers, request.query)


def protocol_of(request: web.Request) -> Protocol:
    return endpoint_of(request).protocol


def replayed_time(request: web.Request) -> float | None:
    if TIME_HEADER not in request.headers:
        return None
    with suppress(ValueError):
        if 0 <= (seconds := float(request.headers[TIME_HEADER])) < YEAR_9999:
            return seconds
    raise Refused(400, f"{TIME_HEADER}: give the time in Unix seconds, such as 1790000000.5")


class Routes:
    def __init__(self, engine: Engine, routing: Routing, keepalive: KeepAlive) -> None:
        self.engine, self._routing, self._keepalive = engine, routing, keepalive

    def routes(self) -> list[web.RouteDef]:
        roots = ("/v1", "/openai", *urls.GOOGLE_ROOTS)
        return [web.route("*", f"{root}/{{path:.*}}", self.handle) for root in roots]

    async def handle(self, request: web.Request) -> web.StreamResponse:
        protocol = (endpoint := endpoint_of(request)).protocol
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return refusal(protocol, 426, "WebSockets are not served; send the request over HTTP")
        if ".." in request.path.split("/"):
            return refusal(protocol, 400, "a path may not climb out of /v1")
        try:
            body = await body_of(request)
            upstream = await self._routing.upstream_for(endpoint, body)
            request[UPSTREAM_HOST] = upstream.host
            if upstream.has_seen(request.headers):
                return refusal(protocol, 508, own_upstream(upstream.name))
            envelope = self._envelope(request, endpoint, upstream)
            work: RecallLoop | Passage = Passage(body)
            if request.method == "POST":
                work = await prepare(self.engine, endpoint, body, envelope, upstream.host)
        except Declined as declined:
            return web.Response(status=400, body=declined.body, content_type="application/json")
        except NoRoute as error:
            return refusal(protocol, 404, str(error))
        except web.HTTPRequestEntityTooLarge:
            limit = self.engine.settings.max_body_mb
            return refusal(protocol, 413, f"the body is over the limit of {limit} MB (max_body_mb)")
        except RequestPayloadError:
            return refusal(protocol, 400, "the body does not match its Content-Encoding or length")
        except NotJson as error:
            return refusal(protocol, 400, f"the body is not JSON: {error}")
        except RecursionError:
            return refusal(
                protocol, 400, "the body is nested too deeply; keep it within 500 levels"
            )
        if isinstance(work, RecallLoop):
            self._keepalive.release(work.follows)
        response = await relay(request, work, upstream, protocol)
        if response.status == 429:
            self._keepalive.give_way(upstream, request.headers)
        elif isinstance(work, RecallLoop) and work.quiet:
            path, is_replayed = request.rel_url.raw_path_qs, envelope.replayed is not None
            self._keepalive.hold(work.quiet, upstream, path, request.headers, is_replayed)
        return response

    def _envelope(self, request: web.Request, endpoint: Endpoint, upstream: Upstream) -> Envelope:
        settings = self.engine.settings
        try:
            envelope = envelope_of(request.headers, settings, credentials(request), upstream.name)
        except EcoClawError as error:
            raise Refused(400, str(error)) from None
        envelope.tenant = request.get(TENANT, "")
        envelope.replayed = replayed_time(request) if settings.replay_clock else None
        envelope.may_resend = may_resend(endpoint, upstream, request.headers)
        return envelope
