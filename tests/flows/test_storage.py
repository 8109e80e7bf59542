"""What is kept on disk, for whom, for how long, and what happens when that fails."""

import logging
import stat
from unittest.mock import AsyncMock

import pytest

from ecoclaw.errors import EcoClawError
from support import samples
from support.dialogue import MARK, says, shell
from support.rig import DAY, KEY

SESSION = "x-ecoclaw-session"


async def leaves_an_original(rig, seed):
    agent = rig.agent()
    await agent.asks(f"Job {seed}")
    await agent.shows(shell("make"), samples.oversized(seed))
    return agent.headers[SESSION]


async def kept(rig):
    return {session["session"] for session in await rig.sessions()}


async def test_what_is_cut_is_stored_before_the_model_is_asked(rig, agent, upstream):
    def looks(seen):
        return says(f"{len(rig.records('original'))} stored")

    agent.hears("Build it.")
    await agent.runs(shell("make"), samples.oversized())
    assert await agent.gets(looks) == says("1 stored")


async def test_only_the_owner_can_read_the_store(rig):
    await leaves_an_original(rig, 1)
    paths = [rig.state_dir, *rig.state_dir.iterdir()]
    assert "ecoclaw.db-wal" in [path.name for path in paths]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o700, 0o600}


async def test_a_credential_is_neither_stored_nor_logged(rig, caplog):
    caplog.set_level(logging.DEBUG, "ecoclaw")
    caplog.set_level(logging.DEBUG, "aiohttp")
    agent = rig.agent(extra_headers={"api-key": KEY}, extra_query={"key": KEY})
    await agent.does("failed-deploy", "vat-rounding", "rename")
    await rig.post(b"not JSON")
    await rig.stop()
    assert b"deploy" in rig.stored()
    assert KEY.encode() not in rig.stored()
    assert KEY not in caplog.text


async def test_nothing_of_a_one_shot_call_is_stored(rig, upstream):
    agent = rig.agent("You sort mail.\nCurrent date: 2026-03-14", tools=None)
    await agent.asks("Is this private letter spam?", "That letter is genuine.")
    assert upstream.last.newest.startswith("Is this private letter spam?")
    await rig.stop()
    assert not rig.records()
    assert b"letter" not in rig.stored()


async def test_a_session_is_deleted_after_thirty_idle_days(rig):
    old = await leaves_an_original(rig, 1)
    rig.now += 29 * DAY
    new = await leaves_an_original(rig, 2)
    await rig.start()
    assert await kept(rig) == {old, new}

    rig.now += 2 * DAY
    await rig.start()
    assert await kept(rig) == {new}
    assert samples.line(samples.oversized(1), 1).encode() not in rig.stored()


async def test_the_longest_idle_sessions_go_when_the_store_is_full(rig):
    sessions = []
    for seed in range(4):
        rig.now += 3600
        sessions.append(await leaves_an_original(rig, seed))
    size = await rig.proxy.engine.store.size()
    await rig.start(max_store_mb=(size - 0.4 * sum(map(len, rig.records()))) / 1e6)
    assert await kept(rig) == set(sessions[2:])


async def test_a_store_from_a_newer_version_is_refused(rig):
    await rig.stop()
    with rig.database() as db:
        db.execute("PRAGMA user_version = 999")
    with pytest.raises(EcoClawError, match="newer"):
        await rig.start()


async def test_when_the_store_fails_new_messages_follow_the_last_good_prompt(rig, agent, upstream):
    rig.expects_fallbacks = True
    assert MARK in await agent.shows(shell("make"), samples.oversized(1))
    with rig.database() as db:
        db.execute(
            "CREATE TRIGGER full BEFORE INSERT ON records BEGIN SELECT raise(FAIL, 'full'); END"
        )
        assert await agent.shows(shell("make all"), samples.oversized(2)) == samples.oversized(2)
        db.execute("DROP TRIGGER full")
    assert (await rig.total())["fallbacks"] == 2
    assert MARK in await agent.shows(shell("make more"), samples.oversized(3))


async def test_a_step_reads_nothing_from_the_store_after_a_reply_with_no_usage(
    rig, agent, upstream, monkeypatch
):
    monkeypatch.setattr(upstream, "_usage", lambda *given: None)
    await agent.asks("Build it.")
    await agent.shows(shell("make"), "built")
    store = rig.proxy.engine.store
    monkeypatch.setattr(store, "get", get := AsyncMock(wraps=store.get))
    await agent.shows(shell("make test"), "passed")
    assert agent.usage is None
    get.assert_not_called()
