"""An MCP server on standard input and output that only lists forty tools."""

import json
import sys

TOOLS = [
    {
        "name": f"lookup_{n}",
        "description": f"Look in archive {n}.",
        "inputSchema": {"type": "object"},
    }
    for n in range(40)
]

for message in map(json.loads, sys.stdin):
    match message:
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            about = {"name": "many", "version": "1"}
            result = {
                "protocolVersion": version,
                "capabilities": {"tools": {}},
                "serverInfo": about,
            }
            answer = {"result": result}
        case {"method": "tools/list"}:
            answer = {"result": {"tools": TOOLS}}
        case {"id": _}:
            answer = {"error": {"code": -32601, "message": "no such method"}}
        case _:
            continue
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
