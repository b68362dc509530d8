"""The local stand-in for a pod: a gateway or an agent, a server beside it if that speaks HTTP, and what they report."""

import contextlib
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from toolfleet_api.config import CONFIG_FILE, Catalog, Config, Problem, State, digest, pack
from toolfleet_api.grants import Resource
from toolfleet_api.server import MCPServer, ServerSpec
from toolfleet_cli.endpoint import Connection, Endpoint
from toolfleet_cli.launch import Launch
from toolfleet_cli.logs import AUDIT, LOG_LINES, Tail, log_reader
from toolfleet_cli.ports import free_port
from toolfleet_cli.terminal import Failure, tell
from toolfleet_cli.tether import Child, Tether

INSTALL_TIME = 120  # seconds
RESTART_TIME = 20  # seconds for a server to listen again after a crash

Reporting = Callable[[], contextlib.AbstractContextManager[None]]  # surrounds each change that a thread makes


class Unit:
    def __init__(self, resource: Resource, directory: Path, endpoint: Endpoint, reporting: Reporting) -> None:
        self.resource, self.directory, self.endpoint, self._reporting = resource, directory, endpoint, reporting
        self.launch: Launch | None = None
        self.obstacle: Problem | None = None  # why it has no processes
        self.fix: str | None = None  # for an obstacle in its manifest
        self.stalled: Problem | None = None  # why an Agent that runs must not be used
        self.catalog: Catalog | None = None
        self._log: deque[str] = deque(maxlen=LOG_LINES)
        self.echo = False
        self._state: State | None = None
        self._children: dict[Child, Tail] = {}
        self._read = log_reader(())
        self._written, self._started, self._back_by = "", 0.0, 0.0

    @property
    def ready(self) -> bool:
        state = self._state
        return bool(state and state.report.ready and state.config == self._written and not self.problem)

    @property
    def problem(self) -> Problem | None:
        """A message can quote the command, which can come from a Secret."""
        found = self.obstacle or self.stalled or self._reported()
        return found and replace(found, message=self._read(found.message.encode(errors="replace")))

    def _reported(self) -> Problem | None:
        state = self._state
        if not state or state.report.ready or state.config != self._written or not (problem := state.report.problem):
            return None
        restarting = problem.reason == "Unreachable" and time.monotonic() < self._back_by
        return None if restarting or self._may_be_installing(problem) else problem

    def _may_be_installing(self, problem: Problem) -> bool:
        """In a pod, a package is installed before its server starts. Here that looks like a silent server."""
        spec = self.resource.spec
        packaged = isinstance(spec, ServerSpec) and bool(spec.uvx or spec.npx)
        silent = problem.reason in ("WrongTransport", "Unreachable")
        return packaged and silent and not self.catalog and time.monotonic() < self._started + INSTALL_TIME

    @property
    def crashed(self) -> bool:
        return bool(self.obstacle and self.obstacle.reason == "Crashed")

    def last_lines(self) -> list[str]:
        """A problem can be reported before the lines that explain it have been read."""
        for tail in list(self._children.values()):
            tail.catch_up()
        return list(self._log)

    def configure(self, config: Config) -> None:
        packed = pack(config)
        if digest(packed) != self._written:
            self.directory.mkdir(parents=True, exist_ok=True)
            (self.directory / "next").write_bytes(packed)
            (self.directory / "next").replace(self.directory / CONFIG_FILE)
            self._written = digest(packed)

    def start(self, tether: Tether) -> None:
        """Starts those of its processes that do not run."""
        launch, resource = self.launch, self.resource
        assert launch
        self._read, self._started = log_reader(launch.secrets), time.monotonic()
        self._log.clear()
        for path, content in launch.files.items():
            (path if content is None else path.parent).mkdir(parents=True, exist_ok=True, mode=0o700)
            if content is not None:
                path.write_bytes(content)
                path.chmod(0o700)
        running = [child.args for child in self._children]
        port = resource.spec.port if isinstance(resource, MCPServer) else None
        if port and (server := launch.server) and server.command not in running:
            free_port(port)  # or calls would go to whoever has it
            self._spawn(tether, server.command, env=server.env, cwd=server.cwd)
        package = "toolfleet_gateway" if isinstance(resource, MCPServer) else "toolfleet_agent"
        if (command := (sys.executable, "-P", "-m", package, str(self.directory))) not in running:
            self._spawn(tether, command, env=launch.env, cwd=launch.cwd)
        threading.Thread(target=self._watch, args=(self._children,), daemon=True).start()

    def bury(self) -> list[Child]:
        """Forgets only the processes that have exited, so that the gateway goes on answering for a crashed server."""
        dead = [child for child in self._children if child.poll() is not None]
        self._children = {child: tail for child, tail in self._children.items() if child not in dead}
        self.obstacle, self._state, self._back_by = None, None, time.monotonic() + RESTART_TIME
        return dead

    def detach(self) -> list[Child]:
        """Forgets the processes, for the caller to stop."""
        children, self._children, self._state = self._children, {}, None
        return list(children)

    def _spawn(self, tether: Tether, command: Sequence[str], **options: Any) -> None:
        def take(raw: bytes) -> None:
            if child in self._children:  # or it is being stopped on purpose, and its last words would look like a fault
                line = self._read(raw)
                if not AUDIT.match(raw):
                    self._log.append(line)
                if self.echo:
                    tell(f"[{self.resource.ref.name}] {line}")

        child = tether.start(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0, **options)
        assert child.stdout
        tail = self._children[child] = Tail(child.stdout, take)
        threading.Thread(target=tail.follow, daemon=True).start()
        threading.Thread(target=self._mourn, args=(child, tail), daemon=True).start()

    def _mourn(self, child: Child, tail: Tail) -> None:
        code = child.wait()  # and not for the end of its output, which a child of its own may keep open
        tail.catch_up(ended=True)
        with self._reporting():
            if child in self._children:
                self.obstacle = Problem(reason="Crashed", message=f"Its process exited with code {code}.")

    def _watch(self, children: dict[Child, Tail]) -> None:
        state = None
        while children is self._children and not self.obstacle:
            try:
                latest = msgspec.convert(
                    self._get(f"/admin/state?after={state.version if state else ''}&wait=30"), State
                )
                if latest.report.catalog and (not state or state.report.catalog != latest.report.catalog):
                    self.catalog = msgspec.convert(self._get("/admin/catalog")["catalog"], Catalog)
            except (OSError, Failure, KeyError, msgspec.ValidationError):
                time.sleep(0.01)
                continue
            with self._reporting():
                if children is self._children:
                    state = self._state = latest

    def _get(self, path: str) -> Any:
        with contextlib.closing(Connection(self.endpoint, self.resource.kind)) as connection:
            (answer,) = connection.messages(path, {})
        return answer
