"""Builders for Chat Completions messages, and ways to look into a prompt."""

import itertools
import json
import re

RECALL = "ecoclaw_recall"
MARK = "[ecoclaw"
HARNESS = "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>"
HANDLE = re.compile(r"\be\d{9}(?:x\d+)?")
GAP = re.compile(r"\[lines? (\d+)(?:-(\d+))? omitted\]")

_ids = itertools.count(1)


def system(content):
    return {"role": "system", "content": content}


def user(content):
    return {"role": "user", "content": content}


def says(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def calls(*tool_calls, saying=None, **fields):
    return says(saying, tool_calls=list(tool_calls), **fields)


def call(name, /, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {"id": f"call_{next(_ids)}", "type": "function", "function": function}


def shell(command):
    return call("shell", command=command)


def read(path):
    return call("read_file", path=path)


def recall(**arguments):
    return call(RECALL, **arguments)


def result(tool_call, content):
    return {"role": "tool", "tool_call_id": tool_call["id"], "content": content}


def tool(name):
    parameters = {"type": "object", "properties": {}}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def text_of(*messages):
    """The text of some messages, whether given as strings or as parts."""
    contents = [message.get("content") or "" for message in messages]
    return "\n".join(
        content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        for content in contents
    )


def handle_in(text):
    found = HANDLE.search(text)
    assert found, f"no handle in {text[:300]!r}"
    return found[0]


def quoted_lines(text):
    """The lines of a reduced result that the proxy passes off as the original's."""
    lines = text.split("\n")
    return [line for line in lines if line and not line.startswith(MARK) and not GAP.match(line)]
