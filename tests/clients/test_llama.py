"""llama.cpp's own counts of cached tokens, for one session sent directly and through the proxy.

Set LLAMA_SERVER to a command that, given a port, serves a model with tools on 127.0.0.1.
"""

import asyncio
import itertools
import os
import random
import shlex
from asyncio.subprocess import DEVNULL
from contextlib import suppress
from typing import NamedTuple

import pytest
from openai import APIError, AsyncOpenAI

from ecoclaw.server.app import serving
from ecoclaw.settings import Settings
from support import samples
from support.dialogue import calls, read, result, says, system, tool, user

COMMAND = os.environ.get("LLAMA_SERVER", "")
PORT = 8080  # in a network of our own, so it is free
OPENING = 8  # tokens that open the model's turn, which a template may write otherwise in a history
MIDNIGHT = 3  # the first request of the next day


class Count(NamedTuple):
    prompt: int
    cached: int


@pytest.fixture
async def llama():
    if not COMMAND:
        pytest.skip("set LLAMA_SERVER to a command that starts llama-server on a given port")
    process = await asyncio.create_subprocess_exec(
        *shlex.split(COMMAND), str(PORT), stdout=DEVNULL, stderr=DEVNULL
    )
    try:
        async with AsyncOpenAI(base_url=f"http://127.0.0.1:{PORT}/v1", api_key="none") as client:
            while not await _is_ready(client):
                assert process.returncode is None, "llama-server did not start"
            yield client.with_options(max_retries=0, timeout=900)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def _is_ready(client):
    with suppress(APIError):
        return await client.chat.completions.create(model="m", messages=[user("Hi")], max_tokens=1)


def session():
    """Two tasks. The replies are written here, so that both ways carry the same history.

    Call ids look random, as a server's do: only those show that the old date was this session's.
    """
    chance = random.Random(0)
    for name, files in (("harbour", 4), ("orchard", 3)):
        yield user(f"New task: read the {name} logs.")
        for number in range(files):
            call = read(f"{name}-{number}.log") | {"id": f"call_{chance.randbytes(12).hex()}"}
            yield calls(call)
            yield result(call, samples.log(6, seed=f"{name}{number}"))
        yield says("I have read them all.")


async def counts(client):
    history, found = list(session()), []
    for at in (at for at, message in enumerate(history) if message["role"] == "assistant"):
        day = 14 + (len(found) >= MIDNIGHT)
        opening = system(f"You are a careful clerk.\nCurrent date: 2026-03-{day}\nBe brief.")
        reply = await client.chat.completions.create(
            model="m", messages=[opening, *history[:at]], tools=[tool("read_file")], max_tokens=1
        )
        usage = reply.usage
        found.append(Count(usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens))
    return found


async def test_the_prefix_is_reused_between_checkpoints_and_across_midnight(llama, tmp_path):
    direct, accounts = await counts(llama), []
    # A session that a small machine can read is too short for a checkpoint to pay, so force one.
    settings = Settings(upstream=str(llama.base_url), state_dir=tmp_path, port=0, cache_aware=False)
    async with serving(settings) as proxy:
        proxy.engine.account_writer.watchers.append(accounts.append)
        through = await counts(llama.with_options(base_url=proxy.url))
    for number, (theirs, ours) in enumerate(zip(direct, through, strict=True)):
        print(number + 1, "direct", theirs, "proxy", ours, accounts[number].note)

    checkpoints = [number for number, account in enumerate(accounts) if account.checkpoints]
    assert checkpoints and MIDNIGHT not in checkpoints
    for number, (before, now) in enumerate(itertools.pairwise(through), 1):
        assert number in checkpoints or now.cached >= before.prompt - OPENING
    assert direct[MIDNIGHT].cached < direct[0].prompt
    assert through[-1].prompt < direct[-1].prompt
    assert [account.cached_tokens for account in accounts] == [count.cached for count in through]
