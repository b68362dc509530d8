"""The gateway beside other relays, each offering the same stdio echo server as Streamable HTTP.

The gateway checks a signed token, validates arguments, keeps metrics and writes an audit line for every call.
The peers do none of that. CPU and memory are the relay's alone. It runs in a network namespace of its own, since
some peers listen on every interface.
"""

import argparse
import asyncio
import contextlib
import fcntl
import itertools
import os
import secrets
import shlex
import socket
import ssl
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import uvloop

from bench.measure import cpu_seconds, resident_mib, table
from bench.relay_load import connect, drive
from tests.gateway.certificate import self_signed
from tests.interop.installs import node_path, node_with, python_with
from tests.support import free_port, gateway_config, hosted, listening, running, server_command, wait_until
from toolfleet_api.config import TLS_FILE, Access, Grant, Host, Http
from toolfleet_runtime import tokens

ECHO = server_command("echo")
CALLER, AUDIENCE, KEY = "agent:bench/caller", "https://echo.bench.svc/mcp", tokens.key_text(secrets.token_bytes(32))
ACCESS = Access(
    audience=AUDIENCE, signers={CALLER: (tokens.public_half(KEY),)}, grants={CALLER: (Grant(tools=("echo*",)),)}
)
FORGE_SECRETS = (
    "JWT_SECRET_KEY",
    "AUTH_ENCRYPTION_SECRET",
    "PLATFORM_ADMIN_PASSWORD",
    "BASIC_AUTH_PASSWORD",
    "DEFAULT_USER_PASSWORD",
)
COLUMNS = ["CPU µs per call, 1 caller", "32 callers", "Calls per second, 1 caller", "32 callers", "RSS MiB"]


def peers():
    """Each one's command, with PORT to fill in, and its environment."""
    node = node_with("relay-peers", "supergateway@4.0.0", "mcp-proxy@6.11.8")
    forge, proxy = (
        python_with("contextforge", "mcp-contextforge-gateway==1.1.0", python="3.13"),
        python_with("mcp-proxy", "mcp-proxy==0.13.0"),
    )
    echo, strong = shlex.join(ECHO), {name: f"{secrets.token_urlsafe(40)}aA1!" for name in FORGE_SECRETS}
    return {
        "ContextForge translate 1.1.0": (
            [
                f"{forge}/python",
                "-m",
                "mcpgateway.translate",
                "--stdio",
                echo,
                "--expose-streamable-http",
                "--jsonResponse",
                "--logLevel",
                "critical",
                "--port",
                "PORT",
            ],
            strong,
        ),
        "supergateway 4.0.0": (
            [
                "supergateway",
                "--stdio",
                echo,
                "--outputTransport",
                "streamableHttp",
                "--stateful",
                "--logLevel",
                "none",
                "--port",
                "PORT",
            ],
            node_path(node),
        ),
        "mcp-proxy 6.11.8 (npm)": (
            [
                "mcp-proxy",
                "--host",
                "127.0.0.1",
                "--port",
                "PORT",
                "--server",
                "stream",
                "--no-eventStore",
                "--",
                *ECHO,
            ],
            node_path(node),
        ),
        "mcp-proxy 0.13.0 (PyPI)": (
            [f"{proxy}/mcp-proxy", "--port", "PORT", "--log-level", "CRITICAL", "--", *ECHO],
            {},
        ),
    }


@contextlib.contextmanager
def peer(command, env):
    port, quiet = free_port(), subprocess.DEVNULL
    command = [str(port) if word == "PORT" else word for word in command]
    with (
        tempfile.TemporaryDirectory() as scratch,
        running(command, env=os.environ | env, cwd=scratch, stdout=quiet, stderr=quiet) as process,
    ):
        wait_until(lambda: listening(port), 90)
        try:
            yield process.pid, lambda **options: connect(port, None, **options)
        finally:
            for child in psutil.Process(process.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
            process.kill()


@contextlib.contextmanager
def gateway(*options, secure=False, http=False):
    with contextlib.ExitStack() as stack:
        directory, tls, fields = Path(stack.enter_context(tempfile.TemporaryDirectory())), None, {}
        if secure:
            tls = ssl.create_default_context(cadata=self_signed(directory / TLS_FILE))
        if http:
            stack.enter_context(
                running([sys.executable, "-m", "bench.relay_server", str(port := free_port()), *options])
            )
            fields["upstream"] = Http(url=f"http://127.0.0.1:{port}/mcp")
        host = Host(port=free_port(), metrics_port=free_port(), tls_name="bench" if secure else None, secret="bench")
        service = stack.enter_context(
            hosted(gateway_config("echo", *options, access=ACCESS, host=host, **fields), directory)
        )
        signer = tokens.Signer(CALLER, KEY)
        yield service.process.pid, lambda **how: connect(host.port, signer.authorization(AUDIENCE), tls=tls, **how)


async def measure(relays, callers, seconds, size=64, rounds=5, **how):
    """For each relay, CPU µs per call and calls per second: medians of rounds that take turns, after one to warm up."""
    connections = {pid: [await open_connection(**how) for _ in range(callers)] for pid, open_connection in relays}
    results = {pid: [] for pid in connections}
    for _ in range(1 + rounds):
        for pid in connections:
            before = cpu_seconds(pid)
            calls, took = await asyncio.wait_for(drive(connections[pid], size, seconds), 60)
            results[pid].append(((cpu_seconds(pid) - before) / calls * 1e6, calls / took))
    for connection in itertools.chain(*connections.values()):
        connection.transport.close()
    return [[statistics.median(values) for values in zip(*own[1:], strict=True)] for own in results.values()]


async def rows_of(relays, seconds, **how):
    alone, many = [await measure(relays, callers, seconds, **how) for callers in (1, 32)]
    return [[a[0], m[0], a[1], m[1], resident_mib(pid)] for a, m, (pid, _) in zip(alone, many, relays, strict=True)]


async def row(relay, seconds, **how):
    return (await rows_of([relay], seconds, **how))[0]


async def compare(others, seconds):
    with contextlib.ExitStack() as stack:
        relays = [stack.enter_context(start) for start in (gateway(), *(peer(*how) for how in others.values()))]
        rows = dict(zip(["toolfleet", *others], await rows_of(relays, seconds), strict=True))
    table("Relays, 64-byte payloads, MCP 2025-11-25", ["Relay", *COLUMNS], [[name, *rows[name]] for name in rows])
    ours = rows.pop("toolfleet")
    cpu_one, cpu_many, _, rates, _ = zip(*rows.values(), strict=True)
    results = [
        ("CPU per call, 32 callers", "3x less", min(cpu_many) / ours[1], 3),
        ("CPU per call, 1 caller", "2x less", min(cpu_one) / ours[0], 2),
        ("Calls per second, 32 callers", "3x more", ours[3] / max(rates), 3),
    ]
    verdicts = [
        [what, goal, f"{ratio:.2f}x", "met" if ratio >= least else "MISSED"] for what, goal, ratio, least in results
    ]
    verdicts.append(["Resident memory", "55 MiB", f"{ours[4]:.1f} MiB", "met" if ours[4] <= 55 else "MISSED"])
    table("Against the best peer in each column", ["Measure", "Target", "Result", ""], verdicts)


async def variants(seconds):
    rows = []
    for name, start, how in [
        ("2026-07-28 client, stdio", gateway(), {"modern": True}),
        ("2026-07-28 client, stdio, TLS", gateway(secure=True), {"modern": True}),
        ("2025-11-25 client, HTTP server of that era", gateway("--legacy", http=True), {}),
        ("2026-07-28 client, HTTP server of that era", gateway(http=True), {"modern": True}),
    ]:
        with start as relay:
            rows.append([name, *await row(relay, seconds, **how)])
    with gateway("--tools", "5000") as relay:
        connection, times = await relay[1](), []
        for _ in range(6):
            began = time.perf_counter()
            assert (await connection.ask({"id": 1, "method": "tools/list"})).count(b'"inputSchema"') == 5000
            times.append((time.perf_counter() - began) * 1000)
        name = f"5,000 tools (tools/list: {times[0]:.0f} ms at first, then {statistics.median(times[1:]):.0f} ms)"
        rows.append([name, *await row(relay, seconds, tool="echo_4999")])
    table("The gateway in other settings", ["Setting", *COLUMNS], rows)


async def payloads(others, seconds):
    sizes, rows = {"64 B": 64, "4 KiB": 2**12, "256 KiB": 2**18, "1 MiB": 2**20, "8 MiB": 2**23}, []
    for name, start in {"toolfleet": gateway(), **{name: peer(*how) for name, how in others.items()}}.items():
        with start as relay:
            rows.append([name])
            for size in sizes.values():
                try:
                    rows[-1].append((await asyncio.wait_for(measure([relay], 1, seconds / 2, size, 3), 8))[0][0])
                except (AssertionError, TimeoutError, asyncio.InvalidStateError):
                    rows[-1].append("fails")
            rows[-1].append(resident_mib(relay[0]))
    table("CPU µs per call by payload, each way, 1 caller", ["Relay", *sizes, "RSS MiB after"], rows)


async def soak():
    with gateway() as (pid, open_connection):
        connections, rows = [await open_connection(modern=n % 2) for n in range(32)], []
        for done in range(1, 6):
            _, took = await drive(connections, calls=200_000)
            print(f"{done * 200_000:,} calls, {took:.0f} s, {resident_mib(pid):.1f} MiB", file=sys.stderr)
            rows.append([done * 200_000, resident_mib(pid)])
    table("Memory over a million calls", ["Calls", "RSS MiB"], rows)


def enter_namespace():
    if "RELAY_BENCH" not in os.environ:
        unshare = ["unshare", "--net"] if os.geteuid() == 0 else ["unshare", "--net", "--map-root-user"]
        os.execvpe(
            "unshare", [*unshare, sys.executable, "-m", "bench.relay", *sys.argv[1:]], os.environ | {"RELAY_BENCH": "1"}
        )
    with socket.socket() as control:
        fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP


async def main(options, others):
    if "peers" in options.parts:
        await compare(others, options.seconds)
    if "settings" in options.parts:
        await variants(options.seconds / 2)
    if "payloads" in options.parts:
        await payloads(others, options.seconds / 2)
    if "soak" in options.parts:
        await soak()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["peers", "settings", "payloads"], help="or soak: a million calls")
    parser.add_argument("--seconds", type=float, default=0.7, help="of each round")
    arguments, installed = parser.parse_args(), peers()
    enter_namespace()
    uvloop.run(main(arguments, installed))
