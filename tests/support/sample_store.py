"""Writes a small store in today's format, for every later version to open.

    PYTHONPATH=tests .venv/bin/python -m support.sample_store

Run it once for each new format. The sample of a format that has been released never changes.
"""

import asyncio
import json
import lzma
import sqlite3
import tempfile
from contextlib import aclosing, closing
from pathlib import Path

import msgspec

from ecoclaw.settings import Settings
from ecoclaw.store import open_store, schema
from support import samples
from support.rig import rigged
from support.stores import works_through_everything

SAMPLES = Path(__file__).parents[1] / "proxy" / "store" / "samples"
TIME = 1_800_000_000.0


async def _session(folder):
    """What a later version has to find."""
    async with rigged(folder) as rig:
        rig.now = TIME
        await rig.start()
        agent = rig.agent()
        await works_through_everything(agent)
        request = agent.options | {"messages": agent.messages[:-1]}
        prompt = rig.upstream.last.messages
    async with aclosing(await open_store(Settings(state_dir=folder))) as store:
        await store.remember("", "project", "first", TIME, b"a fact")
        (session,) = await store.sessions()
        assert session.recalls
        assert session.checkpoints
        return {
            "request": request,
            "prompt": prompt,
            "original": samples.oversized(),
            "accounts": msgspec.to_builtins(await store.accounts(session.session)),
            "secret": (await store.secret()).hex(),
        }


def main():
    target = SAMPLES / str(len(schema.STEPS))
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        expected = asyncio.run(_session(Path(folder)))
        with closing(sqlite3.connect(Path(folder, "ecoclaw.db"))) as db:
            db.execute("VACUUM")
        (target / "ecoclaw.db.xz").write_bytes(
            lzma.compress(Path(folder, "ecoclaw.db").read_bytes())
        )
    (target / "expected.json.xz").write_bytes(lzma.compress(json.dumps(expected).encode()))
    print(f"Wrote {target}")


if __name__ == "__main__":
    main()
