"""Cuts a server's byte stream into messages, in time and memory that grow no faster than the stream."""

from collections.abc import Iterator

from toolfleet_runtime.asgi import MAX_MESSAGE


class TooLarge(Exception):
    pass


class Lines:
    def __init__(self, limit: int = MAX_MESSAGE) -> None:
        self._limit = limit
        self._parts: list[bytes] = []
        self._size = 0

    def feed(self, data: bytes) -> Iterator[bytes]:
        start = 0
        while start < len(data):
            end = data.find(b"\n", start)
            part = data[start:] if end < 0 else data[start:end]
            self._size += len(part)
            if self._size > self._limit:
                self._parts.clear()
                raise TooLarge
            if end < 0:
                self._parts.append(part)
                return
            if self._parts:
                part = b"".join([*self._parts, part])
                self._parts.clear()
            self._size, start = 0, end + 1
            yield part


class Events:
    """Server-sent events, each as its type and its data."""

    def __init__(self, limit: int = MAX_MESSAGE) -> None:
        self.last_id: bytes | None = None
        self.retry = 1.0  # seconds
        self._limit = limit
        self._lines = Lines(limit + len(b"data: "))
        self._after_return = False
        self._kind, self._data = b"", bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[bytes, bytes]]:
        if self._after_return:
            data = data.removeprefix(b"\n")
        self._after_return = data.endswith(b"\r")
        for line in self._lines.feed(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data):
            if line:
                name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
                self._take(name, value.removeprefix(b" "))
                continue
            kind, whole = self._kind or b"message", bytes(self._data[:-1])
            self._kind, self._data = b"", bytearray()
            if whole:
                yield kind, whole

    def _take(self, name: bytes, value: bytes) -> None:
        if name == b"data":
            self._data += value
            if len(self._data) > self._limit:
                raise TooLarge
            self._data.append(10)
        elif name == b"event":
            self._kind = value
        elif name == b"id":
            self.last_id = value
        elif name == b"retry" and value.isdigit() and len(value) < 8:
            self.retry = int(value) / 1000
