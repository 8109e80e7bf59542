"""Requests to the model's server: no retries, no redirects, no cookies and no total time-out."""

import ipaddress
import secrets
import urllib.request
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

CONNECT_SECONDS = 30
_NOT_RELAYED = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "trailer"),
    *("transfer-encoding", "upgrade", "expect", "host"),
    *("accept-encoding", "content-encoding", "content-length"),  # bodies are decoded as they arrive
}


def relayed(headers: Mapping[str, str]) -> CIMultiDict[str]:
    named = {name.strip().lower() for name in headers.get("Connection", "").split(",")}
    return CIMultiDict(
        (name, value)
        for name, value in headers.items()
        if (lower := name.lower()) not in _NOT_RELAYED
        and lower not in named
        and not lower.startswith("x-ecoclaw-")
    )


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


def own_upstream(name: str) -> str:
    return f"the upstream {name} is this proxy. Set --upstream to the model's own base URL."


class Upstream:
    def __init__(self, base: str) -> None:
        self.base = URL(base)
        self._via = f"1.1 ecoclaw-{secrets.token_hex(6)}"
        bypassed = is_loopback(self.base.host) or urllib.request.proxy_bypass(self.base.host or "")
        self._proxy = None if bypassed else urllib.request.getproxies().get(self.base.scheme)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("User-Agent", "Content-Type"),
        )

    @property
    def name(self) -> str:
        """For people to read, so without the query, which may hold a key."""
        return str(self.base.with_query(None))

    def has_seen(self, request: web.Request) -> bool:
        """Whether this proxy itself sent the request."""
        return any(self._via in value for value in request.headers.getall("Via", ()))

    def send(
        self, request: web.Request, body: bytes
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        path = self.base.raw_path + request.rel_url.raw_path.removeprefix("/v1")
        query = "&".join(
            filter(None, (self.base.raw_query_string, request.rel_url.raw_query_string))
        )
        url = URL(f"{self.base.origin()}{path}{'?' if query else ''}{query}", encoded=True)
        headers = relayed(request.headers)
        headers.add("Via", self._via)
        return self._session.request(
            request.method,
            url,
            data=body or None,
            headers=headers,
            allow_redirects=False,
            proxy=self._proxy,
        )

    async def close(self) -> None:
        await self._session.close()
