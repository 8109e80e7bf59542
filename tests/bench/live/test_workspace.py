import asyncio
import shutil
import socket

import pytest

from ecoclaw.errors import EcoClawError
from ecoclaw_bench.live.errors import ToolError
from ecoclaw_bench.live.sandbox import LONGEST_OUTPUT, Sandbox
from ecoclaw_bench.live.workspace import Workspace


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "private.txt").write_text("private")
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def bubblewrap():
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    return Sandbox.find()


@pytest.fixture(params=["plain", "bubblewrap"])
def sandbox(request):
    return Sandbox(None) if request.param == "plain" else request.getfixturevalue("bubblewrap")


async def use(workspace, name, **arguments):
    return await next(tool for tool in workspace.tools() if tool.name == name).run(arguments)


async def test_files_are_written_edited_found_and_read(folder):
    workspace = Workspace(folder)
    await use(workspace, "write_file", path="a/b.txt", content="één\r\ntwo two\r\n")
    await use(workspace, "edit_file", path="a/b.txt", old="één", new="one")
    with pytest.raises(ToolError, match="2 times"):
        await use(workspace, "edit_file", path="a/b.txt", old="two", new="2")
    assert await use(workspace, "list_files") == "a/b.txt"
    assert await use(workspace, "search", text="two") == "a/b.txt:2:two two"
    assert await use(workspace, "read_file", path="a/b.txt") == "one\r\ntwo two\r\n"


@pytest.mark.parametrize("path", ["../private.txt", "{parent}/private.txt", "link", "a\0b", "."])
async def test_file_tools_stay_in_the_folder(folder, path):
    (folder / "link").symlink_to(folder.parent / "private.txt")
    workspace, path = Workspace(folder), path.format(parent=folder.parent)
    for tool in ("read_file", "write_file"):
        with pytest.raises(ToolError):
            await use(workspace, tool, path=path, content="changed")
    assert workspace.texts() == {}
    assert (folder.parent / "private.txt").read_text() == "private"


async def test_a_command_works_in_the_folder_without_the_users_keys(folder, sandbox, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-key")
    command = "python -c 'print(6 * 7)' > made; echo key=$OPENAI_API_KEY >&2; exit 3"
    said = await use(Workspace(folder, sandbox), "shell", command=command)
    assert said == "key=\n\n[exit status 3]"
    assert (folder / "made").read_text() == "42\n"


async def test_time_runs_out_for_a_command_and_its_children(folder, sandbox):
    command = "while true; do echo >> beats; sleep 0.01; done & yes"
    done = await sandbox.run(["sh", "-c", command], folder, 1)
    assert done.status is None
    assert 0 < len(done.output) <= LONGEST_OUTPUT
    beats = (folder / "beats").read_text()
    await asyncio.sleep(0.1)
    assert (folder / "beats").read_text() == beats


async def test_bubblewrap_hides_other_files_and_the_network(folder, bubblewrap):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        connect = f"import socket; socket.create_connection({ours.getsockname()})"
        for command in (["cat", "../private.txt"], ["python", "-c", connect]):
            assert (await Sandbox(None).run(command, folder, 30)).status == 0
            assert (await bubblewrap.run(command, folder, 30)).status == 1


def test_a_broken_bubblewrap_is_reported_and_not_bypassed(folder, monkeypatch):
    (folder / "bwrap").write_text("#!/bin/sh\necho no namespaces >&2; exit 1")
    (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    with pytest.raises(EcoClawError, match="no namespaces"):
        Sandbox.find()
