"""Real processes on loopback, for tests and benchmarks."""

import asyncio
import contextlib
import inspect
import itertools
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil

from toolfleet_api.config import CONFIG_FILE, Access, GatewayConfig, Host, Stdio, pack

SERVERS = Path(__file__).parent / "servers"
_first_port = 20000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 8 * 1500
_ports = itertools.cycle(range(_first_port, _first_port + 1500))
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    """From a range of this worker's own, below those that the kernel hands out, so that nobody else takes it."""
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port := next(_ports))):
            return port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(check, timeout=30):
    """The first true value of `check()`."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        assert time.monotonic() < deadline, f"{check.__qualname__} was still {value!r} after {timeout} s"
        time.sleep(0.02)
    return value


async def eventually(check, timeout=20):
    """`wait_until` for a running loop. `check` may be a coroutine function."""
    async with asyncio.timeout(timeout):
        while True:
            value = check()
            if value := (await value if inspect.isawaitable(value) else value):
                return value
            await asyncio.sleep(0.01)


def server_command(name, *arguments):
    """The command of a fixture in tests/servers."""
    return (sys.executable, "-S", str(SERVERS / f"{name}.py"), *arguments)


def gateway_config(server="echo", *arguments, **fields):
    """An open gateway on a free port, before a fixture on stdio, unless `fields` say otherwise."""
    defaults = {
        "name": server,
        "host": Host(port=free_port()),
        "access": Access(open=True),
        "upstream": Stdio(command=server_command(server, *arguments)),
    }
    return GatewayConfig(**defaults | fields)


def write_config(directory, config):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "next").write_bytes(pack(config))
    (directory / "next").replace(directory / CONFIG_FILE)


@contextlib.contextmanager
def running(command, **options):
    process = subprocess.Popen(command, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(15)
        finally:
            process.kill()


class Hosted:
    def __init__(self, process, directory, config):
        self.process, self.directory, self.config = process, directory, config
        self.url = f"{'https' if config.host.tls_name else 'http'}://127.0.0.1:{config.host.port}"

    def get(self, path):
        """The text at a path of the health port, or None."""
        assert self.process.poll() is None, (self.directory / "stderr").read_text()
        port = self.config.host.metrics_port or self.config.host.port
        with contextlib.suppress(OSError), _direct.open(f"http://127.0.0.1:{port}{path}") as response:
            return response.read().decode()

    def ready(self):
        return self.get("/readyz") is not None

    def reconfigure(self, config):
        self.config = config
        write_config(self.directory, config)

    def audit(self):
        return [json.loads(line) for line in (self.directory / "stdout").read_text().splitlines()]


@contextlib.contextmanager
def hosted(config, directory, env=None, ready=True):
    """A gateway or an agent in a process of its own. Its output goes to `stdout` and `stderr` in the directory."""
    write_config(directory, config)
    package = "toolfleet_gateway" if isinstance(config, GatewayConfig) else "toolfleet_agent"
    command = [sys.executable, "-m", package, str(directory)]
    with (
        (directory / "stdout").open("ab") as out,
        (directory / "stderr").open("ab") as err,
        running(command, stdout=out, stderr=err, env=os.environ | (env or {})) as process,
    ):
        service = Hosted(process, directory, config)
        wait_until(service.ready if ready else lambda: service.get("/healthz") is not None)
        yield service
