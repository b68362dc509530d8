"""A stdio MCP server with a tool for each thing that an agent must cope with."""

import json
import os
import sys
import threading
import time
from pathlib import Path

STOCK = {"A": 50, "B": 0, "D": 5}
ODD_NAME = "reports/季度 summary.v2"
writing = threading.Lock()


def text(value, **more):
    return {"content": [{"type": "text", "text": str(value)}], **more}


def send_email(outbox, to, seconds=0):
    with Path(outbox).open("a") as file:
        print(to, file=file)
    time.sleep(seconds)
    return text(f"sent to {to}")


def meet(place, count):
    """Returns only once so many calls are under way together."""
    Path(place, str(threading.get_ident())).touch()
    while len(os.listdir(place)) < count:
        time.sleep(0.01)
    return text("met")


TOOLS = {
    "stock": lambda item: text(STOCK[item]) if item in STOCK else text(f"no item {item}", isError=True),
    "send_email": send_email,
    "meet": meet,
    "hang": lambda: time.sleep(60),
    "crash": lambda: os._exit(1),
    "structured": lambda: {"content": [], "structuredContent": {"count": 7}},
    "huge": lambda: text(f"start{'x' * 2_000_000}end"),
    "sliced": lambda: text("half \ud83d"),
    "clock": lambda: text(time.monotonic_ns()),
    "pid": lambda: text(os.getpid()),
    "meta": None,
    ODD_NAME: lambda: text("the summary"),
}
SCHEMAS = {"stock": {"properties": {"item": {"type": "string"}}, "required": ["item"]}}
CATALOG = {
    "tools": [{"name": name, "inputSchema": {"type": "object", **SCHEMAS.get(name, {})}} for name in TOOLS],
    "resources": [{"uri": "shop://hours", "name": "Opening hours"}],
    "prompts": [{"name": "manner", "arguments": [{"name": "tone"}]}],
}


def answer(method, params):
    if method == "initialize":
        info = {"name": "shop", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {key: {} for key in CATALOG}, "serverInfo": info}
    if method == "tools/call":
        tool = TOOLS[params["name"]]
        return tool(**params["arguments"]) if tool else text(json.dumps(params.get("_meta")))
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": "9 to 5"}]}
    if method == "prompts/get":
        return {
            "messages": [{"role": "user", "content": {"type": "text", "text": f"Be {params['arguments']['tone']}."}}]
        }
    lists = {f"{key}/list": {key: items} for key, items in CATALOG.items()}
    return (lists | {"ping": {}, "resources/templates/list": {"resourceTemplates": []}}).get(method)


def serve(message):
    result = answer(message["method"], message.get("params") or {})
    reply = {"error": {"code": -32601, "message": "Method not found"}} if result is None else {"result": result}
    with writing:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)


if __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (message := json.loads(line)):
            threading.Thread(target=serve, args=(message,), daemon=True).start()
