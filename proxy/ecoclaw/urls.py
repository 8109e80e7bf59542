"""Upstream URLs as people type them. A `ValueError` says what to type instead."""

import re

from yarl import URL


def base_url(given: str) -> str:
    url = URL(given.strip())
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("type a whole URL, such as http://localhost:8000/v1")
    if url.user or url.password:
        raise ValueError("leave out the user and password; the client's own key is forwarded")
    path = re.sub(r"(/chat/completions|/responses)?/*$", "", url.path, count=1)
    if not re.search(r"/v\d|/deployments/", path):
        path += "/v1"
    return str(url.with_path(path).with_query(url.query))


def origin(given: str) -> str:
    """As `ANTHROPIC_BASE_URL` is given: without `/v1`."""
    return base_url(given).removesuffix("/v1")
