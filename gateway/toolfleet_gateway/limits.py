"""What keeps one caller, or one failing tool, from taking everything: admission, rates and the circuit breaker."""

import asyncio
import math
import time
from collections.abc import Hashable
from dataclasses import dataclass

from toolfleet_runtime.asgi import MAX_MESSAGE, HttpError, Receive, read_body
from toolfleet_runtime.mcp import BUSY, UNAVAILABLE, RpcError

MAX_CALLS = 1024  # in flight; one caller may have half
MAX_BYTES = MAX_MESSAGE  # of large requests in flight
LARGE = 64 * 1024
QUEUE_TIMEOUT = 10.0
UPLOAD_TIMEOUT = 120.0
FAILURES = 5  # in a row
OPEN_FOR = 2.0  # seconds, doubling up to MAX_OPEN_FOR
MAX_OPEN_FOR = 30.0
_TRACKED = 16384


class Admission:
    def __init__(self, limit: int, what: str) -> None:
        self._limit, self._what = limit, what
        self._total = self._bytes = 0
        self._of: dict[str, int] = {}

    def enter(self, caller: str) -> None:
        own = self._of.get(caller, 0)
        if self._total >= self._limit or 2 * own >= self._limit:
            raise RpcError(BUSY, f"Too many {self._what} are open. Try again later.")
        self._total += 1
        self._of[caller] = own + 1

    def leave(self, caller: str) -> None:
        self._total -= 1
        if left := self._of.pop(caller) - 1:
            self._of[caller] = left

    async def read(self, headers: dict[bytes, bytes], receive: Receive) -> tuple[bytes, int]:
        """A request's body, and what to `release`. A large one waits unread, so that it queues in the client."""
        size = int(headers.get(b"content-length", 0))
        if not LARGE < size <= MAX_MESSAGE:
            body = await read_body(headers, receive)
            if (size := len(body)) <= LARGE:
                return body, 0
            await self._reserve(size)
            return body, size
        await self._reserve(size)
        try:
            async with asyncio.timeout(UPLOAD_TIMEOUT):
                return await read_body(headers, receive), size
        except BaseException as error:
            self.release(size)
            if isinstance(error, TimeoutError):
                raise HttpError(408, f"The request took longer than {UPLOAD_TIMEOUT:g} s to arrive.") from None
            raise

    async def _reserve(self, size: int) -> None:
        deadline = time.monotonic() + QUEUE_TIMEOUT
        while self._bytes + size > MAX_BYTES:
            if time.monotonic() > deadline:
                raise RpcError(BUSY, "Too many large requests are in flight. Try again later.")
            await asyncio.sleep(0.005)
        self._bytes += size

    def release(self, size: int) -> None:
        self._bytes -= size


class Rates:
    """A token bucket for each key, kept as the time at which it will be full again."""

    def __init__(self) -> None:
        self._full_at: dict[Hashable, float] = {}

    def take(self, key: Hashable, per_minute: int) -> None:
        now = time.monotonic()
        full_at = max(self._full_at.get(key, 0), now) + 60 / per_minute
        if (wait := full_at - now - 60) > 1e-6:
            message = f"The tool is limited to {per_minute} calls a minute. Try again in {math.ceil(wait)} s."
            raise RpcError(BUSY, message, {"retryAfter": math.ceil(wait)})
        if len(self._full_at) >= _TRACKED and key not in self._full_at:
            self._full_at = {key: at for key, at in self._full_at.items() if at > now}
        self._full_at[key] = full_at


@dataclass(slots=True)
class _Circuit:
    failures: int = 0
    pause: float = 0
    until: float = 0


class Breaker:
    """A circuit for each caller and tool, so that nobody's bad calls shut anyone else out."""

    def __init__(self) -> None:
        self.failing: dict[Hashable, _Circuit] = {}

    def check(self, key: Hashable) -> None:
        if (circuit := self.failing.get(key)) and circuit.pause:
            if (wait := circuit.until - time.monotonic()) > 0:
                message = f"The circuit breaker is open after repeated failures. Try again in {math.ceil(wait)} s."
                raise RpcError(UNAVAILABLE, message, {"retryAfter": math.ceil(wait)})
            circuit.pause = min(2 * circuit.pause, MAX_OPEN_FOR)
            circuit.until = time.monotonic() + circuit.pause  # this call is the trial

    def failed(self, key: Hashable) -> None:
        if len(self.failing) >= _TRACKED:
            del self.failing[next(iter(self.failing))]
        circuit = self.failing.setdefault(key, _Circuit())
        circuit.failures += 1
        if circuit.failures >= FAILURES:
            circuit.pause = circuit.pause or OPEN_FOR
            circuit.until = time.monotonic() + circuit.pause

    def succeeded(self, key: Hashable) -> None:
        self.failing.pop(key, None)

    def open_circuits(self) -> int:
        return sum(circuit.until > time.monotonic() for circuit in self.failing.values())
