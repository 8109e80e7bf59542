"""Requests to the model's server: no retries, no redirects, no cookies and no total time-out."""

import ipaddress
import re
import secrets
import typing
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from pydantic import SecretStr
from yarl import URL

from ecoclaw import urls
from ecoclaw.settings import CREDENTIAL_HEADERS

CONNECT_SECONDS = 30
_VIA = "1.1 ecoclaw-"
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


@dataclass
class Answer:
    """An upstream's response, as it begins to arrive."""

    status: int
    headers: Mapping[str, str]
    content_type: str
    chunks: AsyncIterator[bytes]

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks])


class Destination(typing.Protocol):
    """Where requests go."""

    @property
    def name(self) -> str:
        """For people to read."""

    @property
    def host(self) -> str: ...

    def has_seen(self, request: web.Request) -> bool:
        """Whether this proxy itself sent the request."""

    def send(self, request: web.Request, body: bytes) -> AbstractAsyncContextManager[Answer]: ...

    async def close(self) -> None: ...


class Upstream:
    """`key` replaces the client's credential, in `key_header` or else OpenAI's or Azure's."""

    def __init__(self, base: str, key: SecretStr | None = None, key_header: str = "") -> None:
        self.base = URL(base)
        self.host = self.base.host or ""
        self._key, self._key_header = key, key_header
        self._via = _VIA + secrets.token_hex(6)
        bypassed = is_loopback(self.host) or urllib.request.proxy_bypass(self.host)
        self._proxy = None if bypassed else urllib.request.getproxies().get(self.base.scheme)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("User-Agent", "Content-Type"),
        )

    @property
    def name(self) -> str:
        """Without the query, which may hold a key."""
        return str(self.base.with_query(None))

    def has_seen(self, request: web.Request) -> bool:
        return any(self._via in value for value in request.headers.getall("Via", ()))

    @asynccontextmanager
    async def send(self, request: web.Request, body: bytes) -> AsyncIterator[Answer]:
        url = self._url(request.rel_url)
        async with self._session.request(
            request.method,
            url,
            data=body or None,
            headers=self._headers(request, url),
            allow_redirects=False,
            proxy=self._proxy,
        ) as answer:
            chunks = answer.content.iter_any()
            yield Answer(answer.status, answer.headers, answer.content_type, chunks)

    def _url(self, asked: URL) -> URL:
        root = self.base.raw_path
        path = "".join(urls.split_root(asked.raw_path)).removeprefix("/v1")
        if asked.raw_path.startswith("/openai/"):  # an Azure client gives the whole path itself
            root = re.sub(r"(/openai)?(/v1|/deployments/[^/]+)$", "", root, count=1)
        given = self.base.without_query_params(*asked.query).raw_query_string
        query = "&".join(filter(None, (given, asked.raw_query_string)))
        return URL(f"{self.base.origin()}{root}{path}{'?' if query else ''}{query}", encoded=True)

    def _headers(self, request: web.Request, url: URL) -> CIMultiDict[str]:
        headers = relayed(request.headers)
        headers.add("Via", self._via)
        if self._key:
            for name in CREDENTIAL_HEADERS:
                headers.popall(name, None)
            key = self._key.get_secret_value()
            name = self._key_header or ("api-key" if urls.is_azure(url) else "")
            headers[name or "Authorization"] = key if name else f"Bearer {key}"
        return headers

    async def close(self) -> None:
        await self._session.close()
