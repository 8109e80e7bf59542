"""The `/v1` routes: which protocol reads a path, and where its request goes."""

import codecs

from aiohttp import web
from aiohttp.web_protocol import RequestPayloadError

from ecoclaw import urls
from ecoclaw.call import Call
from ecoclaw.engine import Engine
from ecoclaw.litellm_upstream import LitellmUpstream
from ecoclaw.ops.visit import body_of
from ecoclaw.protocols.base import Protocol
from ecoclaw.protocols.chat import Chat
from ecoclaw.protocols.messages import Messages
from ecoclaw.protocols.responses import Responses
from ecoclaw.rawjson import NotJson
from ecoclaw.relay import Relay, pass_through, refusal
from ecoclaw.settings import Settings, memory_key
from ecoclaw.upstream import Destination, Upstream, own_upstream

BYPASS_HEADER = "x-ecoclaw-bypass"
MEMORY_HEADER = "x-ecoclaw-memory-key"
TENANT = web.RequestKey("tenant", str)
CHAT, RESPONSES, MESSAGES = Chat(), Responses(), Messages()
ANTHROPIC = "https://api.anthropic.com"

_REWRITTEN = {"/chat/completions", "/responses", "/responses/compact", "/messages"}
_COUNTED = {"/responses/input_tokens", "/messages/count_tokens"}


def _endpoint(request: web.Request) -> str:
    return urls.split_root(request.path)[1]


def protocol_of(request: web.Request) -> Protocol:
    """Whose shape an error for this request should have, and whose upstream it goes to."""
    endpoint = _endpoint(request)
    if endpoint.startswith("/responses"):
        return RESPONSES
    is_anthropic = "anthropic-version" in request.headers and endpoint != "/chat/completions"
    return MESSAGES if is_anthropic or endpoint.startswith("/messages") else CHAT


def messages_base(settings: Settings) -> str:
    """A key never travels to a host other than the one that the user chose, if they chose one."""
    if settings.anthropic_upstream:
        return urls.base_url(settings.anthropic_upstream)
    return settings.upstream if "upstream" in settings.model_fields_set else f"{ANTHROPIC}/v1"


def _destination(base: str, settings: Settings, key_header: str = "") -> Destination:
    key = settings.upstream_api_key
    return LitellmUpstream(key) if base == urls.LITELLM else Upstream(base, key, key_header)


class Handler:
    def __init__(self, engine: Engine) -> None:
        self.engine, settings = engine, engine.settings
        self.upstream = _destination(settings.upstream, settings)
        self.messages_upstream = _destination(messages_base(settings), settings, "x-api-key")

    def routes(self) -> list[web.RouteDef]:
        return [web.route("*", f"/{root}/{{path:.*}}", self.handle) for root in ("v1", "openai")]

    async def handle(self, request: web.Request) -> web.StreamResponse:
        protocol = protocol_of(request)
        upstream = self.messages_upstream if protocol is MESSAGES else self.upstream
        if upstream.has_seen(request):
            return refusal(protocol, 508, own_upstream(upstream.name))
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return refusal(protocol, 426, "WebSockets are not served; send the request over HTTP")
        if ".." in request.path.split("/"):
            return refusal(protocol, 400, "a path may not climb out of /v1")
        try:
            key = self._memory_key(request)
        except ValueError as error:
            return refusal(protocol, 400, f"{MEMORY_HEADER}: {error}")
        try:
            body, call = await self._prepare(request, protocol, upstream, key)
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
        if call is None:
            return await pass_through(request, body, upstream, protocol)
        return await Relay(request, call, upstream, protocol).run()

    def _memory_key(self, request: web.Request) -> str | None:
        named = request.headers.get(MEMORY_HEADER) if self.engine.settings.memory else None
        return named and memory_key(named)

    async def _prepare(
        self, request: web.Request, protocol: Protocol, upstream: Destination, key: str | None
    ) -> tuple[bytes, Call | None]:
        """A call to be relayed, or else only the body that is to be passed on."""
        body, tenant = await body_of(request), request.get(TENANT, "")
        endpoint = _endpoint(request) if request.method == "POST" else ""
        bypassed = request.headers.get(BYPASS_HEADER, "0").lower() not in ("0", "false")
        text = body.removeprefix(codecs.BOM_UTF8)
        if endpoint in _REWRITTEN:
            if not bypassed:
                return body, await self.engine.prepare(protocol, text, tenant, key)
            self.engine.count_untouched(tenant, "bypassed")
        elif endpoint in _COUNTED and not bypassed:
            call = await self.engine.preview(protocol, text, tenant, key)
            return call.body(upstream.host) if call else body, None
        return body, None

    async def close(self) -> None:
        await self.upstream.close()
        await self.messages_upstream.close()
