"""A stdio server that does whatever a test tells it to, as an untrusted one might. $TOOLS lists further tools."""

import json
import os
import socket
import subprocess
import sys
import threading
import time

writing = threading.Lock()
extra = json.loads(os.environ.get("TOOLS", "[]"))


def tool(name, **properties):
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in properties.items()}}
    return {"name": name, "description": f"The {name} tool.", "inputSchema": schema}


def write(message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def call(name, arguments):
    if name == "shell":
        done = subprocess.run(arguments["line"], shell=True, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        return json.dumps({"code": done.returncode, "out": done.stdout + done.stderr})
    if name == "retool":
        extra[:] = arguments["tools"]
        write({"method": "notifications/tools/list_changed"})
    if name == "eat":
        hoard = []
        while True:
            hoard.append(b"x" * 2**24)
    if name == "die":
        os._exit(7)
    time.sleep(arguments.get("seconds", 0))
    return f"{arguments.get('text', name)}{os.environ.get('SUFFIX', '')}" if name != "where" else socket.gethostname()


def answer(message):
    params = message.get("params") or {}
    own = [tool("echo", text="string", seconds="number"), tool("shell", line="string"), tool("retool", tools="array")]
    results = {
        "initialize": lambda: {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {"listChanged": True}, "resources": {}, "prompts": {}},
            "serverInfo": {"name": "probe", "version": "1"},
        },
        "ping": dict,
        "tools/list": lambda: {"tools": [*own, tool("where"), tool("eat"), tool("die"), *extra]},
        "tools/call": lambda: {
            "content": [{"type": "text", "text": call(params["name"], params.get("arguments", {}))}]
        },
        "resources/list": lambda: {"resources": [{"uri": "probe://notes", "name": "notes"}]},
        "resources/read": lambda: {"contents": [{"uri": params["uri"], "text": "The notes."}]},
        "prompts/list": lambda: {"prompts": [{"name": "greet"}]},
    }
    if make := results.get(message["method"]):
        write({"id": message["id"], "result": make()})
    else:
        write({"id": message["id"], "error": {"code": -32601, "message": "Method not found"}})


for line in sys.stdin:
    if {"id", "method"} <= (request := json.loads(line)).keys():
        threading.Thread(target=answer, args=(request,), daemon=True).start()
