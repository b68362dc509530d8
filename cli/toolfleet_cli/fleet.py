"""What the commands need of a fleet, whether it runs in a cluster or on this machine."""

import contextlib
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from toolfleet_api.config import Json
from toolfleet_cli.endpoint import Connection, Endpoint
from toolfleet_cli.terminal import Failure, suggest

Role = Literal["server", "agent"]
KINDS = {"server": "MCPServer", "agent": "Agent"}


@dataclass
class Standing:
    """How one server or Agent is doing."""

    kind: str
    name: str
    ready: bool
    state: str
    tools: int | None = None
    uses: list[str] = field(default_factory=list)
    used_by: list[str] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)
    log: list[str] = field(default_factory=list)
    fixes: list[str] = field(default_factory=list)


@dataclass
class Survey:
    """A list of tools for a person to read."""

    tools: dict[str, list[Json]]  # by server
    held: dict[str, list[str]] = field(default_factory=dict)  # by server: the changes that wait for approval
    failed: bool = False  # the command could not start one of the servers


class Fleet(ABC):
    flags: Sequence[str] = ()  # the options that chose this fleet

    @abstractmethod
    def place(self) -> str:
        """Where names are looked up, to follow the word "in". Fails if there is no such place."""

    @abstractmethod
    def tools(self, servers: Sequence[str] = (), partial: bool = False) -> dict[str, list[Json]]:
        """The tools that the user may call, by server. No names means every server.

        A named server without tools is a failure or, with `partial`, a warning.
        """

    @abstractmethod
    def survey(self, servers: Sequence[str] = ()) -> Survey:
        """As `tools`, and tells the user of each server that the list leaves out."""

    @abstractmethod
    def endpoint(self, role: Role, name: str, broken: Endpoint | None = None) -> Endpoint:
        """Waits until the workload takes calls, at another endpoint than `broken` if there can be one."""

    @abstractmethod
    def follow(self, changed: Callable[[], None]) -> None:
        """Calls `changed` whenever `tools` may have another answer. Never returns."""

    @abstractmethod
    def standings(self, name: str | None) -> list[Standing]:
        """Of everything, or of the server and the Agent of that name."""

    @abstractmethod
    def close(self) -> None: ...

    def command_line(self, *words: str) -> str:
        """A command to suggest, which reaches this same fleet when it is pasted."""
        return shlex.join(["toolfleet", *words, *self.flags])

    def unknown(self, kind: str, name: str, known: Sequence[str]) -> Failure:
        return Failure(f"There is no {kind} {name} in {self.place()}.{suggest(name, known)}")

    def after_crash(self, server: str) -> str:
        """What to add to the error of a call that the server never answered."""
        return f" See `{self.command_line('status', server)}`."

    def reach(self, server: str) -> list[Json]:
        """The server's tools, once it takes calls."""
        self.endpoint("server", server)
        return self.tools([server])[server]

    @contextlib.contextmanager
    def connection(self, role: Role, name: str) -> Iterator[Connection]:
        """Only connecting is tried again, so a request is never sent twice."""
        endpoint, attempts = None, 3
        while True:
            endpoint = self.endpoint(role, name, endpoint)
            try:
                connection = Connection(endpoint, f"{KINDS[role]} {name}")
                break
            except OSError as error:
                if not (attempts := attempts - 1):
                    raise Failure(f"Cannot connect to {KINDS[role]} {name}: {error}") from None
        with contextlib.closing(connection):
            yield connection
