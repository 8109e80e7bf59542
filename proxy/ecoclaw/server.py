"""The HTTP server's life, from start to stop."""

import ipaddress
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from yarl import URL

from ecoclaw.engine import Engine
from ecoclaw.errors import EcoClawError
from ecoclaw.handler import Handler, protocol_of
from ecoclaw.relay import refusal
from ecoclaw.settings import Settings
from ecoclaw.upstream import own_upstream


@dataclass
class Proxy:
    engine: Engine
    handler: Handler
    url: str = ""  # what OPENAI_BASE_URL should be

    def app(self) -> web.Application:
        app = web.Application(client_max_size=self.engine.settings.max_body_mb * 2**20)
        app.add_routes(self.handler.routes())
        app.router.add_route("*", "/{path:.*}", self.not_found)
        return app

    async def not_found(self, request: web.Request) -> web.Response:
        return refusal(
            protocol_of(request), 404, f"no such path. The base URL must end in /v1: {self.url}"
        )


@asynccontextmanager
async def serving(
    settings: Settings, clock: Callable[[], float] = time.time
) -> AsyncIterator[Proxy]:
    """Run the proxy for as long as the block does."""
    if _is_listener(URL(settings.upstream), settings):
        raise EcoClawError(own_upstream(settings.upstream))
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(Engine.running(settings, clock))
        proxy = Proxy(engine, Handler(engine))
        stack.push_async_callback(proxy.handler.close)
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
