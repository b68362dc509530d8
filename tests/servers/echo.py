"""The smallest stdio server, of both eras: one tool, `echo`. `--legacy` drops the newer era; `--tools N` adds tools."""

import json
import sys

COUNT = int(sys.argv[sys.argv.index("--tools") + 1]) if "--tools" in sys.argv else 1
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
TOOLS = [
    {"name": f"echo_{n}" if n else "echo", "description": "Returns the text.", "inputSchema": SCHEMA}
    for n in range(COUNT)
]
INFO = {"name": "echo", "version": "1"}
FRESH = {"ttlMs": 0, "cacheScope": "public"}


def answer(method, params):
    modern = "io.modelcontextprotocol/protocolVersion" in params.get("_meta", ()) and "--legacy" not in sys.argv
    if method == "tools/call":
        result = {"content": [{"type": "text", "text": params["arguments"]["text"]}]}
    elif method == "tools/list":
        result = {"tools": TOOLS} | (FRESH if modern else {})
    elif method == "server/discover" and modern:
        meta = {"io.modelcontextprotocol/serverInfo": INFO}
        result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "_meta": meta} | FRESH
    elif method == "initialize":
        result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": INFO}
    elif method == "ping":
        result = {}
    else:
        return {"error": {"code": -32601, "message": "Method not found"}}
    return {"result": {"resultType": "complete"} | result if modern else result}


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" in message and "method" in message:
            reply = {"jsonrpc": "2.0", "id": message["id"]} | answer(message["method"], message.get("params") or {})
            sys.stdout.buffer.write(json.dumps(reply).encode() + b"\n")
            sys.stdout.buffer.flush()
