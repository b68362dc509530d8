"""The few pieces of plain ASGI that the listeners share. A framework would cost more than a whole relayed call."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers = Sequence[tuple[bytes, bytes]]
AtOnce = Callable[[bytes], bool]  # answers 200 with this JSON in one write, unless it returns False

AT_ONCE = "toolfleet.at_once"  # its key in the scope
JSON = b"application/json"
MAX_MESSAGE = 32 * 1024 * 1024


class HttpError(Exception):
    """A refusal. Each API words it in its own error format."""

    def __init__(self, status: int, message: str, headers: Headers = ()) -> None:
        super().__init__(message)
        self.status, self.message, self.headers = status, message, headers


async def read_body(headers: dict[bytes, bytes], receive: Receive, limit: int = MAX_MESSAGE) -> bytes:
    size, chunks = 0, []
    declared = int(headers.get(b"content-length", 0))
    while max(size, declared) <= limit:
        event = await receive()
        if event["type"] == "http.disconnect":
            raise HttpError(400, "The client hung up in the middle of its request.")
        chunks.append(event["body"])
        size += len(event["body"])
        if not event.get("more_body") and size <= limit:
            return b"".join(chunks)
    raise HttpError(413, f"The request is larger than the limit of {limit} bytes.", [(b"connection", b"close")])


async def respond(send: Send, status: int, body: bytes = b"", headers: Headers = (), kind: bytes = JSON) -> None:
    head = [(b"content-type", kind), (b"content-length", b"%d" % len(body)), *headers]
    await send({"type": "http.response.start", "status": status, "headers": head})
    await send({"type": "http.response.body", "body": body})


async def start_events(send: Send, headers: Headers = ()) -> None:
    head = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]
    await send({"type": "http.response.start", "status": 200, "headers": [*head, *headers]})


async def send_event(send: Send, line: bytes, last: bool = False) -> None:
    await send({"type": "http.response.body", "body": b"data: %b\n\n" % line, "more_body": not last})


async def hang_up(receive: Receive) -> None:
    """Returns when the client has gone."""
    while (await receive())["type"] != "http.disconnect":
        pass
