import os
from contextlib import AsyncExitStack, aclosing

import pytest

from ecoclaw.settings import Settings
from ecoclaw.store import open_store
from support.postgres import programs, throwaway_cluster
from support.rig import rigged


@pytest.fixture(scope="session")
def cluster():
    if not programs():
        refuse = pytest.fail if os.environ.get("CI") else pytest.skip
        refuse("PostgreSQL is not installed (on Debian: apt-get install postgresql)")
    with throwaway_cluster() as cluster:
        yield cluster


@pytest.fixture
def database(request):
    """Which database a test gets: SQLite, unless the test is marked from `support.stores`."""
    return getattr(request, "param", "sqlite")


@pytest.fixture
def server(request, database):
    return request.getfixturevalue("cluster") if database == "postgres" else None


@pytest.fixture
async def place(server, tmp_path):
    """The settings for a store that does not exist yet."""
    if server:
        await server.execute("DROP SCHEMA IF EXISTS ecoclaw CASCADE")
    return {"state_dir": tmp_path / "state", "store": server and server.url}


@pytest.fixture
async def connect(place):
    """Opens the store, each time as another process would."""

    async def connect(**changes):
        store = await open_store(Settings(**place | changes))
        return await stack.enter_async_context(aclosing(store))

    async with AsyncExitStack() as stack:
        yield connect


@pytest.fixture
async def store(connect):
    return await connect()


@pytest.fixture
async def rig(place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with rigged(place["state_dir"]) as rig:
        await rig.start(**place)
        yield rig
