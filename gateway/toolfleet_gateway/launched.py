"""Processes that launcher.sh starts in the server's container. The server can write to the directory too."""

import asyncio
import contextlib
import os
import secrets
import stat
import time
from pathlib import Path

from toolfleet_api.config import Failure
from toolfleet_gateway.processes import KILL_AFTER, SILENCE, Process, for_the_loop
from toolfleet_gateway.wire import Down, Upstream, Wire

WAIT = 10  # seconds for the launcher to appear and to answer
KILLED = 137


def _open_fifo(path: Path, mode: int) -> int:
    descriptor = os.open(path, mode | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY)
    if not stat.S_ISFIFO(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(f"{path.name} is not a FIFO")
    return descriptor


def _make_fifo(path: Path, cleanup: contextlib.ExitStack) -> int:
    """Its reading end, without which no writing end can be opened."""
    os.mkfifo(path, 0o600)
    cleanup.callback(path.unlink, missing_ok=True)
    descriptor = _open_fifo(path, os.O_RDONLY)
    cleanup.callback(os.close, descriptor)
    os.fchmod(descriptor, 0o660)
    return descriptor


class Launch(Process):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        self._directory = directory
        self._status = asyncio.StreamReader(limit=256)
        self._life = contextlib.ExitStack()  # closing it, or dying, tells the launcher to stop the process
        self._held = contextlib.ExitStack()

    async def start(self, cleanup: contextlib.ExitStack) -> tuple[int, int]:
        try:
            async with asyncio.timeout(WAIT):
                return await self._launch(secrets.token_hex(8), cleanup)
        except (OSError, ValueError):
            raise Down("Unreachable", "The server's container is not running, or its launcher is stuck.") from None

    async def _launch(self, name: str, cleanup: contextlib.ExitStack) -> tuple[int, int]:
        paths = {end: self._directory / f"{name}.{end}" for end in ("in", "out", "status", "life")}
        ends = {end: _make_fifo(path, cleanup) for end, path in paths.items()}
        cleanup.callback(os.close, writing := _open_fifo(paths["in"], os.O_WRONLY))
        self._life.callback(os.close, _open_fifo(paths["life"], os.O_WRONLY))
        status, _ = await self._loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(self._status), for_the_loop(ends["status"], "rb")
        )
        self._held.callback(status.close)
        await self._ask(name)
        if await self._status.readline() != b"started\n":
            raise ValueError
        return writing, ends["out"]

    async def _ask(self, name: str) -> None:
        while True:
            with contextlib.suppress(OSError), open(_open_fifo(self._directory / "start", os.O_WRONLY), "wb") as fifo:
                fifo.write(f"{name}\n".encode())
                return
            await asyncio.sleep(0.01)

    async def wait(self) -> Failure:
        try:
            code, kills = map(int, (await self._status.readline()).split())
        except (OSError, ValueError):
            code, kills = KILLED, 0  # the whole container went; the pod's status says why
        return Failure(at=time.time(), exit_code=code % 256, out_of_memory=code != 0 and kills > 0)

    async def stop(self) -> None:
        self._life.close()
        with self._held:
            if self._exit:
                await asyncio.wait([self._exit], timeout=KILL_AFTER + 1)


class Launcher(Upstream):
    silence = SILENCE

    def __init__(self, directory: str) -> None:
        self._directory = Path(directory)

    def wire(self) -> Wire:
        return Launch(self._directory)
