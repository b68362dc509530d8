"""The response to a client: plain JSON, unless something has to be said before the answer."""

import asyncio
from collections import deque
from collections.abc import Callable

from toolfleet_gateway.messages import single_line
from toolfleet_gateway.wire import spawn
from toolfleet_runtime.asgi import MAX_MESSAGE, AtOnce, Headers, Receive, Send, hang_up, respond, start_events

KEEP_ALIVE = 15.0  # seconds; proxies cut a silent connection


class Stream:
    __slots__ = ("_at_once", "_backlog", "_events", "_queue", "_send", "_writer", "ended", "started")

    def __init__(self, send: Send, events: bool, at_once: AtOnce | None = None) -> None:
        self._send, self._events, self._at_once = send, events, at_once
        self.started = False
        self.ended: asyncio.Event | None = None  # of a stream that is no call's own
        self._writer: asyncio.Task[None] | None = None
        self._backlog = 0

    def put(self, data: bytes) -> bool:
        return self.write(b"data: %b\n\n" % single_line(data))

    def write(self, event: bytes) -> bool:
        """False if the client takes no events, or is too far behind."""
        if not self._events or self._backlog > MAX_MESSAGE:
            return False
        if not self._writer or self._writer.done():
            self._queue: deque[bytes] = deque()
            self._writer = spawn(self._write(self.started))
            self.started = True
        self._queue.append(event)
        self._backlog += len(event)
        return True

    async def _write(self, started: bool) -> None:
        if not started:
            await start_events(self._send)
        while self._queue:
            events = b"".join(self._queue)
            self._queue.clear()
            await self._send({"type": "http.response.body", "body": events, "more_body": True})
            self._backlog -= len(events)

    async def finish(self, status: int, data: bytes, headers: Headers = ()) -> None:
        self._events = False
        if self._writer:
            await self._writer
            await self._send({"type": "http.response.body", "body": data and b"data: %b\n\n" % single_line(data)})
        elif status != 200 or headers or not (self._at_once and self._at_once(data)):
            await respond(self._send, status, data, headers)

    async def attend(self, receive: Receive, gone: Callable[[], object]) -> None:
        """Keeps the connection alive, and notices when the client has left."""
        while True:
            try:
                async with asyncio.timeout(KEEP_ALIVE):
                    await hang_up(receive)
            except TimeoutError:
                self.write(b":\n\n")
            else:
                self._events = False
                gone()
                return
