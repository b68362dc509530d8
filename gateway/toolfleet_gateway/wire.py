"""The seam between the protocol and the ways of reaching a server."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from contextvars import Context
from typing import Any, Protocol, TypeVar

from toolfleet_api.config import Failure, Problem
from toolfleet_runtime.asgi import MAX_MESSAGE
from toolfleet_runtime.mcp import LOST, UNAVAILABLE, RpcError

log = logging.getLogger(__name__)
T = TypeVar("T")
_tasks: set[asyncio.Task[Any]] = set()


class Down(RpcError):
    """The server cannot answer. The message goes to status and to callers, so it never quotes the server."""

    def __init__(self, reason: str, message: str, code: int = UNAVAILABLE, failure: Failure | None = None) -> None:
        super().__init__(code, message)
        self.problem, self.failure = Problem(reason=reason, message=message), failure


class Stale(Down):
    """The connection had ended before the request could use it, so a new one may safely be tried."""

    def __init__(self) -> None:
        super().__init__("Unreachable", "The connection to the server had ended.")


def too_large() -> Down:
    return Down("MessageTooLarge", f"The server sent a message larger than the limit of {MAX_MESSAGE} bytes.", LOST)


class Sink(Protocol):
    def received(self, data: bytes, origin: int | None = None) -> None:
        """`origin` is the request on whose stream the message came."""

    def awaits(self, request_id: int) -> bool: ...

    def failed(self, request_id: int, error: RpcError) -> None: ...

    def retire(self) -> None:
        """The wire takes no more requests, but those under way may still be answered."""

    def ended(self, why: Down) -> None: ...


class Wire(ABC):
    """One process, or one session with an HTTP server."""

    streams = False  # whether each request has a stream of its own
    version: str | None = None  # what the handshake agreed on

    @abstractmethod
    async def open(self, sink: Sink) -> None:
        """Raises `Down`."""

    @abstractmethod
    def send(self, data: bytes, request_id: int | None = None, headers: dict[str, str] | None = None) -> None: ...

    @abstractmethod
    async def close(self) -> None:
        """Returns when nothing is left of it."""

    def listen(self) -> None:
        """Makes sure that messages which belong to no request can arrive."""
        return

    def abandon(self, request_id: int) -> None:
        return


class Upstream(ABC):
    """A source of wires."""

    processes = True
    modern_first = False  # on stdio, old servers hang or exit when anything but `initialize` comes first
    legacy_only = False
    beside = True  # the server starts along with the gateway
    silence = ""  # what to suggest when the server does not answer the handshake

    @abstractmethod
    def wire(self) -> Wire: ...

    async def close(self) -> None:
        return


def spawn(work: Coroutine[Any, Any, T], context: Context | None = None) -> asyncio.Task[T]:
    """A task that nobody has to wait for."""
    task = asyncio.create_task(work, context=context)
    _tasks.add(task)
    task.add_done_callback(_finished)
    return task


def _finished(task: asyncio.Task[Any]) -> None:
    _tasks.discard(task)
    if not task.cancelled() and (error := task.exception()) and not isinstance(error, RpcError):
        log.error("A background task failed.", exc_info=error)
