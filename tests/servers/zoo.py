"""A tool for each thing that servers do, well or badly. It takes the options of kit.py, and `--banner`."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from kit import Error, Server, extra_options, text, write

server = Server("zoo")
calls = []
QUESTIONS = {
    "sampling": ("sampling/createMessage", {"messages": [], "maxTokens": 1}),
    "elicitation": ("elicitation/create", {"message": "?", "requestedSchema": {"type": "object", "properties": {}}}),
    "roots": ("roots/list", {}),
}


@server.tool({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]})
def echo(request, **arguments):
    return text(arguments["text"])


@server.tool()
def mirror(request, **_):
    """Returns the request's parameters and headers."""
    return text({"params": request.params, "headers": request.headers}) | {"unknown": request.params.get("arguments")}


@server.tool()
def state(request, **_):
    """Counts its calls, and tells what the process knows."""
    calls.append(None)
    known = {"pid": os.getpid(), "count": len(calls), "notices": server.notices, "sessions": len(server.peers)}
    return text(
        known | {"capabilities": request.capabilities, "modern": request.modern, "uris": sorted(request.peer.uris)}
    )


@server.tool()
def environment(request):
    return text(dict(os.environ))


@server.tool(seconds="number", steps="integer")
def slow(request, seconds, steps=1, label="done", until=None):
    """Takes its time, and then waits until a file exists."""
    for step in range(steps):
        request.progress(step, steps)
        request.cancelled.wait(seconds / steps)
    while until and not os.path.exists(until):
        time.sleep(0.01)
    return text(label)


@server.tool(size="integer")
def large(request, size):
    return text("x" * size)


@server.tool(data="string")
def raw(request, data):
    """Writes to standard output, with ID standing for the request's id, and does not answer."""
    write(data.replace("ID", str(request.id)).encode("latin-1"))


@server.tool(message="string")
def log(request, message):
    request.log(message, "debug")
    request.log(message, "error")
    return text("logged")


@server.tool(kind="string", label="string")
def ask(request, kind, label="", after=0):
    time.sleep(after)
    method, params = QUESTIONS[kind]
    answers = request.ask("kept", question={"method": method, "params": params | {"label": label}})
    if request.modern and request.params["requestState"] != "kept":
        raise Error(-32602, "The state was lost.")
    return text(answers["question"])


@server.tool(code="integer")
def fail(request, code=None):
    if code:
        raise Error(code, "It failed.", {"detail": 1})
    return text("It failed.") | {"isError": True}


@server.tool(journal="string", times="integer")
def crash(request, journal=None, times=1000):
    """Notes the call in the journal, and exits with code 3 the first so many times."""
    if journal:
        with Path(journal).open("a") as file:
            file.write("x")
        if Path(journal).stat().st_size > times:
            return text("survived")
    os._exit(3)


@server.tool(seconds="number")
def freeze(request, seconds=None):
    """Stops the whole process, for a while or for good."""
    if seconds:
        subprocess.Popen(["sh", "-c", f"sleep {seconds}; kill -CONT {os.getpid()}"])
    signal.raise_signal(signal.SIGSTOP)  # sent to the process, it could let this thread answer first
    return text("thawed")


@server.tool()
def fork(request):
    """Starts a process that would outlive this one."""
    return text(subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(60)"]).pid)


@server.tool(name="string", schema="object", announce="boolean")
def define(request, name, schema=None, announce=True):
    server.add(
        "tools",
        name,
        lambda request, **_: text(name) | {"headers": request.headers},
        inputSchema=schema or {"type": "object"},
    )
    if announce:
        server.announce("tools/list_changed")
    return text("defined")


@server.tool(uri="string")
def touch(request, uri):
    server.announce("resources/updated", uri=uri)
    return text("touched")


@server.tool()
def loop_pages(request):
    server.methods["prompts/list"] = lambda _: {"prompts": [{"name": "again"}], "nextCursor": "same"}
    return text("looping")


def read(request):
    if request.params["uri"].endswith("missing"):
        raise Error(-32602 if request.modern else -32002, "Resource not found")
    return {"contents": [{"uri": request.params["uri"], "blob": "AAEC/w=="}]}


for name in ("public", "private"):
    server.add("resources", name, read, uri=f"zoo://{name}/notes")
    server.add("resourceTemplates", name, read, uriTemplate=f"zoo://{name}/{{page}}")
    server.add("prompts", name, lambda _: {"messages": [{"role": "user", "content": text("Hello.")["content"][0]}]})
server.methods["resources/read"] = read
server.methods["completion/complete"] = lambda _: {"completion": {"values": ["notes"]}}
server.methods["zoo/custom"] = lambda request: {"got": request.params["value"]}

if "--banner" in extra_options:
    write(b'Zoo 1.0 is starting\r\n\n{"level": 30, "msg": "ready"}\n\xff\xfe\n[INFO] 42\n')
    print("a line on standard error", file=sys.stderr, flush=True)
server.main()
