"""The HTTP server: its routes, and its life from start to stop."""

import codecs
import ipaddress
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from aiohttp import web
from aiohttp.web_protocol import RequestPayloadError
from yarl import URL

from ecoclaw.engine import Engine
from ecoclaw.errors import EcoClawError
from ecoclaw.protocols.base import Protocol
from ecoclaw.protocols.chat import Chat
from ecoclaw.rawjson import NotJson
from ecoclaw.relay import Relay, pass_through, refusal
from ecoclaw.settings import Settings
from ecoclaw.upstream import Upstream

BYPASS_HEADER = "x-ecoclaw-bypass"
CHAT = Chat()


@dataclass
class Proxy:
    engine: Engine
    upstream: Upstream
    url: str = ""  # what OPENAI_BASE_URL should be

    def app(self) -> web.Application:
        app = web.Application(client_max_size=self.engine.settings.max_body_mb * 2**20)
        app.router.add_post("/v1/chat/completions", partial(self.handle, CHAT, True))
        app.router.add_route("*", "/v1/{path:.*}", partial(self.handle, CHAT, False))
        app.router.add_route("*", "/{path:.*}", self.not_found)
        return app

    async def handle(
        self, protocol: Protocol, rewrite: bool, request: web.Request
    ) -> web.StreamResponse:
        engine, upstream, call = self.engine, self.upstream, None
        if upstream.has_seen(request):
            return refusal(protocol, 508, _own_upstream(upstream.name))
        if ".." in request.path.split("/"):
            return refusal(protocol, 400, "a path may not climb out of /v1")
        try:
            body = await request.read()
            if rewrite and request.headers.get(BYPASS_HEADER, "0").lower() not in ("0", "false"):
                engine.count_untouched("", "bypassed")
            elif rewrite:
                call = await engine.prepare(protocol, body.removeprefix(codecs.BOM_UTF8))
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

    async def not_found(self, request: web.Request) -> web.Response:
        return refusal(CHAT, 404, f"no such path. The base URL must end in /v1: {self.url}")


@asynccontextmanager
async def serving(
    settings: Settings, clock: Callable[[], float] = time.time
) -> AsyncIterator[Proxy]:
    """Run the proxy for as long as the block does."""
    if _is_listener(URL(settings.upstream), settings):
        raise EcoClawError(_own_upstream(settings.upstream))
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(Engine.running(settings, clock))
        proxy = Proxy(engine, Upstream(settings.upstream))
        stack.push_async_callback(proxy.upstream.close)
        runner = web.AppRunner(proxy.app(), access_log=None, handler_cancellation=True)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, settings.host, settings.port, backlog=1024).start()
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise EcoClawError(
                f"cannot listen on {settings.host}:{settings.port}: {reason}."
                " Choose another with --port or --host."
            ) from None
        port = runner.addresses[0][1]
        proxy.url = str(URL.build(scheme="http", host=settings.host, port=port, path="/v1"))
        yield proxy


def _is_listener(url: URL, settings: Settings) -> bool:
    same_host = url.host == settings.host or (_is_local(url.host) and _is_local(settings.host))
    return same_host and url.port == settings.port


def _is_local(host: str | None) -> bool:
    try:
        address = ipaddress.ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return address.is_unspecified or str(address) in ("127.0.0.1", "::1")


def _own_upstream(name: str) -> str:
    return f"the upstream {name} is this proxy. Set --upstream to the model's own base URL."
