"""One HTTP request, as both APIs handle it."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

import msgspec

from toolfleet_agent.runs import Asker
from toolfleet_api.config import USER_HEADER
from toolfleet_runtime import asgi
from toolfleet_runtime.asgi import HttpError, Receive, Scope, Send

T = TypeVar("T")
HEARTBEAT = 15  # seconds; proxies close a stream that stays silent
_USER = USER_HEADER.lower().encode()


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.verb: str = scope["method"]
        self.path: str = scope["path"]
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.caller: str | None = None
        self.request_id: object = None  # of JSON-RPC
        self.ran = False  # a run has begun
        self.streaming = False
        self._receive, self._send = receive, send
        self._work: asyncio.Task[Any] | None = None

    def asker(self, user: str = "") -> Asker:
        return Asker(self.caller or "", self.headers.get(_USER, b"").decode(errors="backslashreplace") or user)

    async def body(self, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(await asgi.read_body(self.headers, self._receive), type=kind)
        except (ValueError, RecursionError) as error:
            raise HttpError(400, f"The request is not valid: {error}") from None

    async def finish(self, body: bytes, status: int = 200, headers: asgi.Headers = ()) -> None:
        """The response, or the last event if a stream has begun."""
        if self.streaming:
            await asgi.send_event(self._send, body, last=True)
        else:
            await asgi.respond(self._send, status, body, headers)

    async def event(self, value: object) -> None:
        await self._begin()
        await asgi.send_event(self._send, msgspec.json.encode(value))

    async def _begin(self) -> None:
        """Put off until there is something to say, so that an early failure gets its HTTP status."""
        if not self.streaming:
            self.streaming = True
            await asgi.start_events(self._send)

    async def attend(self, work: Coroutine[Any, Any, T], stream: bool) -> T:
        """Does the work for as long as the client stays."""
        self.ran = True
        task, gone = asyncio.create_task(work), asyncio.create_task(asgi.hang_up(self._receive))
        self._work = task
        try:
            while not (await asyncio.wait((task, gone), timeout=HEARTBEAT, return_when=asyncio.FIRST_COMPLETED))[0]:
                if stream:
                    await self._begin()
                    await self._send({"type": "http.response.body", "body": b":\n\n", "more_body": True})
        finally:
            gone.cancel()
            if task.cancel():
                await asyncio.wait((task,))
        if task.cancelled():
            raise HttpError(499, "The client hung up, or cancelled the request.")
        return task.result()

    def cancel(self) -> None:
        if self._work:
            self._work.cancel()
