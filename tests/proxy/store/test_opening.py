"""A store that is named wrongly is refused in one line, which never holds its password."""

import sys
import traceback

import pytest

from ecoclaw.errors import StoreError
from support.command import ecoclaw
from support.postgres import PASSWORD
from support.stores import account, on_postgres


async def refusal(connect, url):
    with pytest.raises(StoreError) as caught:
        await connect(store=url)
    assert PASSWORD[:8] not in "".join(traceback.format_exception(caught.value))
    assert "\n" not in str(caught.value)
    return str(caught.value)


@on_postgres
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("@", "x@", "password authentication failed"),
        ("/postgres", "/absent", '"absent" does not exist'),
        ("/postgres", "/postgres?sslmode=perhaps", "type a URL"),
        ("/postgres", "x/postgres", "type a URL"),
        ("postgresql:", "mysql:", "postgresql://"),
        *(("@", f"{stray}x@", "percent-encoded") for stray in "@/?#["),
    ],
)
async def test_a_wrong_url_is_refused(connect, cluster, old, new, cause):
    assert cause in await refusal(connect, new.join(cluster.url.rsplit(old, 1)))


@on_postgres
async def test_without_asyncpg_the_extra_is_named(connect, cluster, monkeypatch):
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    assert "ecoclaw[postgres]" in await refusal(connect, cluster.url)


@on_postgres
async def test_the_location_holds_no_password_wherever_that_stands(connect, cluster):
    location = f"postgresql://127.0.0.1:{cluster.port}/postgres"
    for url in (f"{cluster.url}\n", f"{location}?user=tester&password={PASSWORD}"):
        store = await connect(store=url)
        await store.ping()
        assert store.location == location


@on_postgres
async def test_a_plain_role_needs_only_its_schema_and_touches_no_other(connect, cluster):
    await cluster.execute("""
        CREATE ROLE plain LOGIN PASSWORD 'plain';
        CREATE TABLE public.sessions AS SELECT 'theirs' AS id""")
    url = cluster.url.replace(f"tester:{PASSWORD}", "plain:plain")
    assert "permission denied" in await refusal(connect, url)
    await cluster.execute("CREATE SCHEMA ecoclaw AUTHORIZATION plain")
    store = await connect(store=url)
    await store.add_accounts([account()])
    assert await store.purge() == 1


@on_postgres
async def test_the_command_purges_one_tenant(store, cluster):
    await store.add_accounts([account("a", "acme"), account("b", "other")])
    await store.remember("acme", "project", "1", 1.0, b"fact")
    purge = ("purge", "--tenant", "acme", "--store", cluster.url)
    assert await ecoclaw(*purge) == (0, "Deleted 1 session and 1 memory.\n")
    assert [each.tenant for each in await store.sessions()] == ["other"]
    status, printed = await ecoclaw(*purge)
    assert (status, "there is no tenant 'acme'" in printed) == (1, True)
