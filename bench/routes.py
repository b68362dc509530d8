"""What one tool call costs by each route, with one caller. Needs `make cluster` and `. .cluster/env`."""

import asyncio
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.fleet import stopwatch
from bench.measure import table
from tests.cluster.pods import client
from tests.cluster.space import Space, python_server, until
from tests.support import gateway_config, hosted, running, server_command

CALLS = 2000
PARAMS = {"name": "echo", "arguments": {"text": "x" * 64}}
IN_PROCESS = f"""
import asyncio, json, time
from toolfleet_agent import tool
from toolfleet_agent.functions import module_tools

@tool
async def echo(text: str) -> str:
    "Returns the text."
    return text

async def main():
    (offered,) = module_tools("__main__")
    for n in range({CALLS}):
        started = time.perf_counter()
        assert not (await offered.run({PARAMS["arguments"]!r}, None)).error
        print(time.perf_counter() - started, flush=True)

asyncio.run(main())
"""


def in_process():
    cold = []
    with contextlib.ExitStack() as stack:
        with stopwatch(cold):
            process = stack.enter_context(running([sys.executable, "-c", IN_PROCESS], stdout=subprocess.PIPE))
            process.stdout.readline()
        return cold[0], list(map(float, process.stdout))


def stdio():
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": PARAMS}).encode() + b"\n"
    times = []
    with running(server_command("echo"), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for _ in range(CALLS):
            with stopwatch(times):
                process.stdin.write(line)
                process.stdin.flush()
                assert "result" in json.loads(process.stdout.readline())
    return times[0], times[1:]


def loopback():
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as directory, hosted(gateway_config(), Path(directory)) as gateway:
        timed = lambda times: asyncio.run(client.timed(f"{gateway.url}/mcp", None, None, PARAMS, times))
        timed(1)
        return time.monotonic() - started, timed(CALLS)


def pod_to_pod():
    with contextlib.closing(Space()) as space:
        space.start(python_server("s", "-S", "/code/echo.py", autoscale={"min": 0, "max": 1, "idleAfter": "10s"}))
        timed = lambda times: space.remote("timed", params=PARAMS, times=times, **space.door("s"))
        warm = timed(CALLS)
        until(lambda: not space.get("pods", "-l", "toolfleet.dev/server=s")["items"])
        return timed(1)[0], warm


if __name__ == "__main__":
    routes = {
        "In-process `@tool`": in_process,
        "stdio, no gateway": stdio,
        "Gateway on loopback": loopback,
        "Pod to pod, TLS and token": pod_to_pod,
    }
    rows = []
    for title, route in routes.items():
        cold, times = route()
        rows.append([title, statistics.median(times) * 1e6, statistics.quantiles(times, n=100)[-1] * 1e6, cold * 1e3])
    table("One call by route", ["Route", "Median µs", "99th percentile µs", "Cold start ms"], rows)
