"""The `/v1` routes: which protocol reads a path, and where its request goes."""

import codecs
from functools import partial

from aiohttp import web
from aiohttp.web_protocol import RequestPayloadError

from ecoclaw.engine import Engine
from ecoclaw.ops.visit import body_of
from ecoclaw.protocols.base import Protocol
from ecoclaw.protocols.chat import Chat
from ecoclaw.rawjson import NotJson
from ecoclaw.relay import Relay, pass_through, refusal
from ecoclaw.upstream import Upstream, own_upstream

BYPASS_HEADER = "x-ecoclaw-bypass"
TENANT = web.RequestKey("tenant", str)
CHAT = Chat()


def protocol_of(request: web.Request) -> Protocol:
    """Whose shape an error for this request should have."""
    return CHAT


class Handler:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.upstream = Upstream(engine.settings.upstream)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/chat/completions", partial(self.handle, CHAT, True)),
            web.route("*", "/v1/{path:.*}", partial(self.handle, CHAT, False)),
        ]

    async def handle(
        self, protocol: Protocol, rewrite: bool, request: web.Request
    ) -> web.StreamResponse:
        engine, upstream, call = self.engine, self.upstream, None
        tenant = request.get(TENANT, "")
        if upstream.has_seen(request):
            return refusal(protocol, 508, own_upstream(upstream.name))
        if ".." in request.path.split("/"):
            return refusal(protocol, 400, "a path may not climb out of /v1")
        try:
            body = await body_of(request)
            if rewrite and request.headers.get(BYPASS_HEADER, "0").lower() not in ("0", "false"):
                engine.count_untouched(tenant, "bypassed")
            elif rewrite:
                call = await engine.prepare(protocol, body.removeprefix(codecs.BOM_UTF8), tenant)
        except web.HTTPRequestEntityTooLarge:
            limit = engine.settings.max_body_mb
            return refusal(protocol, 413, f"the body is over the limit of {limit} MB (max_body_mb)")
        except RequestPayloadError:
            return refusal(protocol, 400, "the body does not match its Content-Encoding or length")
        except NotJson as error:
            return refusal(protocol, 400, f"the body is not JSON: {error}")
        except RecursionError:
            return refusal(
                protocol, 400, "the body is nested too deeply; keep it within 500 levels"
            )
        if call is None:
            return await pass_through(request, body, upstream, protocol)
        return await Relay(request, call, upstream, protocol).run()

    async def close(self) -> None:
        await self.upstream.close()
