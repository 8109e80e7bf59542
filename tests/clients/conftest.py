"""Real clients, which `make test-clients` installs. Without them, nothing here is collected."""

import os
from pathlib import Path

import pytest

collect_ignore_glob = [] if os.environ.get("CLIENTS") else ["test_*.py"]


@pytest.fixture(autouse=True)
def _no_way_out():
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, "real clients run only where there is no network: use `make test-clients`"
