"""Each real client goes through four tasks, an eviction and a hidden recall."""

import json
import re
import sys
from pathlib import Path

import pytest

from clients import setups
from clients.stage import Stage
from support import samples
from support.dialogue import RECALL, calls, recall

CLIENTS = (
    setups.ClaudeCode,
    setups.Codex,
    setups.CodexWithAProvider,
    setups.MiniSweAgent,
    setups.OpenAIAgents,
    setups.OpenClaw,
    setups.Opencode,
    setups.OpencodeWithOpenAI,
    setups.Pi,
    setups.PiWithAnthropic,
)
FILES = ("harbour.log", "orchard.log", "foundry.log")


@pytest.fixture
async def client(request, tmp_path):
    async with request.param.upstream().serving() as upstream:
        yield request.param(Stage(tmp_path, upstream))


def reading(client, name):
    """A task, and the model's replies to it."""
    (client.stage.work / name).write_text(samples.log(170, seed=name))
    replies = [client.shell(f"cat {name}"), client.answer(f"Done: {name} has 170 lines.")]
    return f"New task: count the lines of {name}.", replies


@pytest.mark.parametrize("client", CLIENTS, indirect=True, ids=lambda client: client.__name__)
async def test_a_session_is_evicted_and_recalled_unseen(client):
    stage = client.stage
    first, second, last = (reading(client, name) for name in FILES)
    wanted = samples.line((stage.work / FILES[0]).read_text(), 85)
    search = recall(query=wanted[:-7])

    def from_what_was_recalled(seen):
        found = re.search(f"{wanted[:-7]} .{{6}}", seen.result_of(search))
        return client.answer(f"Found: {found and found[0]}")

    question = "New task: quote the middle line of what you read at the very start."
    printed = await client.does(
        [first, second, (question, [calls(search), from_what_was_recalled]), last]
    )

    _, read, _, _, evicted, recalled, *_ = stage.asked
    assert wanted in read.text
    assert wanted not in evicted.text
    assert all(text in evicted.text for text in client.standing)
    assert wanted in recalled.result_of(search)
    assert f"Found: {wanted}" in printed
    assert RECALL not in printed
    assert stage.recalls == 1
    assert 1 <= stage.rewrites <= stage.checkpoints

    if client.alone:  # nothing of the proxy may have stuck to it
        stage.play.append(client.answer("Hello."))
        await stage.run(*client.command("Say hello.", resumed=False), wrapped=False)
        assert RECALL not in stage.asked[-1].tools


@pytest.mark.parametrize("client", [setups.ClaudeCode], indirect=True)
async def test_claude_code_still_defers_its_tools(client):
    program = Path(__file__).with_name("many_tools.py")
    servers = {"mcpServers": {"many": {"command": sys.executable, "args": [str(program)]}}}
    client.stage.play.append(client.answer("Hello."))
    await client.stage.run("claude", "-p", "Say hello.", "--mcp-config", json.dumps(servers))
    tools = client.stage.asked[0].body["tools"]
    assert any(tool.get("defer_loading") for tool in tools)
    assert not [t["name"] for t in tools if "many" in t["name"] and not t.get("defer_loading")]
    assert "mcp__many__lookup_39" in client.stage.asked[0].raw.decode()
