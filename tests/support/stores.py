"""What the tests of the store share."""

import asyncio

import pytest

from ecoclaw.accounts import Account
from ecoclaw.errors import StoreError
from support import samples
from support.dialogue import calls, handle_in, recall, says, shell

on_both = pytest.mark.parametrize("database", ["sqlite", "postgres"], indirect=True)
on_postgres = pytest.mark.parametrize("database", ["postgres"], indirect=True)


def account(session="s", tenant="t", time=100.0, **figures):
    figures = {"model": "m", "requests": 1, **figures}
    return Account(session=session, tenant=tenant, time=time, **figures)


async def recovered(store):
    async with asyncio.timeout(20):
        while True:
            try:
                return await store.ping()
            except StoreError:
                await asyncio.sleep(0.02)


async def works_through_everything(agent):
    """A session with a cut, a recall and checkpoints, in the same words every time."""
    make = {**shell("make"), "id": "call_make"}
    shown = await agent.shows(make, samples.oversized())
    agent.hears("And what does the middle of that output say?")
    asked = {**recall(id=handle_in(shown), lines="1100-1100"), "id": "call_recall"}
    await agent.gets(calls(asked, saying="Looking. "), says("Here it is."))
    await agent.asks("Thanks, and is that line of the output an error?")
    await agent.does("failed-deploy", "chargeback")
