"""Servers on stdio: the pipes to a process, and processes that are the gateway's own children."""

import asyncio
import contextlib
import fcntl
import os
import signal
import sys
import time
from abc import abstractmethod
from asyncio.subprocess import DEVNULL, PIPE
from typing import IO

from toolfleet_api.config import Failure, Stdio
from toolfleet_gateway.framing import Lines, TooLarge
from toolfleet_gateway.messages import single_line
from toolfleet_gateway.wire import Down, Sink, Upstream, Wire, spawn, too_large
from toolfleet_runtime.asgi import MAX_MESSAGE
from toolfleet_runtime.audit import SECRET_PREFIX
from toolfleet_runtime.mcp import BUSY, LOST, RpcError

GRACE = 0.5  # seconds to exit after the end of input
LAST_WORDS = 0.02  # seconds to read what a process wrote before it exited; a call sent meanwhile is lost
KILL_AFTER = 2  # seconds to exit after SIGTERM
PIPE_SIZE = 256 * 1024
NOT_FOUND = (126, 127)  # as shells report a command that they cannot run
# A gateway that is killed stops nothing, but its end of this shell's input closes.
GUARD = ("/bin/sh", "-c", 'read -r _; sleep 1; kill -s KILL -- "-$0"')
SILENCE = "It may be slow to start. If it serves HTTP, set spec.transport and spec.port, or pass its option for stdio."


def for_the_loop(descriptor: int, mode: str) -> IO[bytes]:
    """A copy that uvloop alone closes. If the file did so too, it could hit a new connection with the same number."""
    return open(os.dup(descriptor), mode, 0, closefd=False)


class Process(Wire, asyncio.Protocol):
    def __init__(self) -> None:
        self._lines = Lines()
        self._loop = asyncio.get_running_loop()
        self._silent = self._loop.create_future()
        self._exit: asyncio.Task[Failure] | None = None
        self._unsent: list[bytes] = []

    @abstractmethod
    async def start(self, cleanup: contextlib.ExitStack) -> tuple[int, int]:
        """The descriptors to write to and to read from, which `cleanup` closes."""

    @abstractmethod
    async def wait(self) -> Failure: ...

    @abstractmethod
    async def stop(self) -> None:
        """Ends the process and all that it started."""

    async def open(self, sink: Sink) -> None:
        self._sink = sink
        with contextlib.ExitStack() as cleanup:
            writing, reading = await self.start(cleanup)
            if sys.platform == "linux":
                with contextlib.suppress(OSError):
                    for descriptor in (writing, reading):
                        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, PIPE_SIZE)
            self._input, _ = await self._loop.connect_write_pipe(asyncio.Protocol, for_the_loop(writing, "wb"))
            try:
                self._output, _ = await self._loop.connect_read_pipe(lambda: self, for_the_loop(reading, "rb"))
            except BaseException:
                self._input.close()
                raise
        self._exit = spawn(self.wait())
        spawn(self._mourn(self._exit))

    def send(self, data: bytes, request_id: int | None = None, headers: dict[str, str] | None = None) -> None:
        if self._input.get_write_buffer_size() > 2 * MAX_MESSAGE:
            if request_id is not None:
                self._sink.failed(request_id, RpcError(BUSY, "The server is behind with its input. Try again later."))
            return
        first = not self._unsent
        self._unsent += (single_line(data), b"\n")
        if request_id and not self._sink.awaits(request_id - 1):
            self._flush()
        elif first:
            self._loop.call_soon(self._flush)  # under load, one write and one wake-up for all calls of this turn

    def _flush(self) -> None:
        unsent, self._unsent = self._unsent, []
        if not self._input.is_closing():
            self._input.writelines(unsent)

    def data_received(self, data: bytes) -> None:
        try:
            for line in self._lines.feed(data):
                self._sink.received(line)
        except TooLarge:
            self._output.close()
            self._sink.ended(too_large())

    def connection_lost(self, exc: Exception | None) -> None:
        self._silent.set_result(None)

    async def _mourn(self, exit_: asyncio.Task[Failure]) -> None:
        """The last output and the exit code arrive separately, and a child may keep the pipe open."""
        await asyncio.wait([exit_, self._silent], return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait([exit_, self._silent], timeout=LAST_WORDS if exit_.done() else GRACE)
        closed = Down("ServerCrashed", "The server closed its standard output.", LOST)
        self._sink.ended(_explain(exit_.result()) if exit_.done() else closed)

    async def close(self) -> None:
        if self._exit:
            self._flush()
            self._input.close()
            await asyncio.wait([self._exit], timeout=GRACE)
        await self.stop()
        if self._exit:
            self._exit.cancel()
            self._output.close()
            if self._input.get_write_buffer_size():
                self._input.abort()


def _explain(failure: Failure) -> Down:
    code = failure.exit_code
    if failure.out_of_memory:
        reason, message = "OutOfMemory", "The server ran out of memory and was killed. Raise its memory limit."
    elif code in NOT_FOUND:
        reason, message = "CommandNotFound", f"The server's command cannot be found or run (exit code {code})."
    else:
        reason, message = "ServerCrashed", f"The server's process ended with exit code {code}."
    return Down(reason, message, LOST, failure)


class Child(Process):
    def __init__(self, config: Stdio) -> None:
        super().__init__()
        self._config = config
        self._process: asyncio.subprocess.Process | None = None
        self._guard: asyncio.subprocess.Process | None = None

    async def start(self, cleanup: contextlib.ExitStack) -> tuple[int, int]:
        config = self._config
        given = os.environ if config.env is None else config.env
        env = {name: value for name, value in given.items() if not name.startswith(SECRET_PREFIX)}
        (its_input, writing), (reading, its_output) = os.pipe(), os.pipe()
        for descriptor in (its_input, writing, reading, its_output):
            cleanup.callback(os.close, descriptor)
        try:
            self._process = await asyncio.create_subprocess_exec(
                *config.command, stdin=its_input, stdout=its_output, env=env, cwd=config.cwd, start_new_session=True
            )
            self._guard = await asyncio.create_subprocess_exec(
                *GUARD,
                str(self._process.pid),
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=DEVNULL,
                env={},
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise Down("CommandNotFound", f"The command {config.command[0]!r} cannot be run: {cause}.") from None
        return writing, reading

    async def wait(self) -> Failure:
        assert self._process
        code = await self._process.wait()
        return Failure(at=time.time(), exit_code=code if code >= 0 else 128 - code)

    async def stop(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL) if self._process else ():
            assert self._process
            with contextlib.suppress(ProcessLookupError, PermissionError, TimeoutError):
                os.killpg(self._process.pid, number)
                async with asyncio.timeout(KILL_AFTER):
                    await self._process.wait()
        if self._guard:
            with contextlib.suppress(ProcessLookupError):
                self._guard.kill()
            await self._guard.wait()


class Children(Upstream):
    silence = SILENCE

    def __init__(self, config: Stdio) -> None:
        self._config = config

    def wire(self) -> Wire:
        return Child(self._config)
