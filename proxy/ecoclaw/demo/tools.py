"""The demo agent's tools. They really read, edit and run the files of its workspace."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def _tool(name: str, description: str, *arguments: str) -> Json:
    properties = {argument: {"type": "string"} for argument in arguments}
    parameters = {"type": "object", "properties": properties, "required": list(arguments)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [
    _tool("read_file", "Return the text of a file.", "path"),
    _tool("edit_file", "Replace exact text in a file.", "path", "old", "new"),
    _tool("shell", "Run `grep TEXT FOLDER`, `rm FILE` or `python FILE`.", "command"),
]


def results(root: Path, message: Json) -> list[Json]:
    """Carry out the calls of an assistant message, and return their tool messages."""
    return [
        {"role": "tool", "tool_call_id": call["id"], "content": _carry_out(root, call["function"])}
        for call in message.get("tool_calls", ())
    ]


def _carry_out(root: Path, function: Json) -> str:
    match function["name"], json.loads(function["arguments"]):
        case "read_file", {"path": str(path)}:
            return (root / path).read_text(encoding="utf-8")
        case "edit_file", {"path": str(path), "old": str(old), "new": str(new)}:
            text = (root / path).read_text(encoding="utf-8")
            (root / path).write_text(text.replace(old, new), encoding="utf-8")
            return f"Made {text.count(old)} replacement in {path}."
        case "shell", {"command": str(command)}:
            return _shell(root, command)
    raise ValueError(f"the demo has no tool for {function}")


def _shell(root: Path, command: str) -> str:
    match shlex.split(command):
        case ["grep", text, folder]:
            return "".join(
                f"{path.relative_to(root).as_posix()}:{number}:{line}\n"
                for path in sorted((root / folder).iterdir())
                for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
                if text in line
            )
        case ["rm", path]:
            (root / path).unlink()
            return f"removed '{path}'\n"
        case ["python", path]:
            return subprocess.check_output([sys.executable, "-IS", path], cwd=root, text=True)
    raise ValueError(f"the demo's shell cannot run {command!r}")
