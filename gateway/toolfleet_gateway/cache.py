"""Results that the user has asked to have kept."""

import time
from collections import OrderedDict
from collections.abc import Hashable

import msgspec

from toolfleet_gateway import metrics
from toolfleet_gateway.messages import Fields, encode

MAX_BYTES = 8 * 1024 * 1024
_OVERHEAD = 512  # of an entry


class Cache:
    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[float, bytes]] = OrderedDict()
        self._size = 0

    def get(self, key: Hashable) -> Fields | None:
        expires, result = self._entries.get(key, (0, b""))
        fresh = time.monotonic() < expires
        metrics.CACHE.labels("hit" if fresh else "miss").inc()
        if not fresh:
            return None
        self._entries.move_to_end(key)
        return msgspec.json.decode(result, type=dict[str, msgspec.Raw])

    def put(self, key: Hashable, result: Fields, seconds: float) -> None:
        if len(encoded := encode(result)) > MAX_BYTES // 4:
            return
        self._drop(key)
        self._entries[key] = time.monotonic() + seconds, encoded
        self._size += len(encoded) + _OVERHEAD
        while self._size > MAX_BYTES:
            self._drop(next(iter(self._entries)))

    def _drop(self, key: Hashable) -> None:
        if entry := self._entries.pop(key, None):
            self._size -= len(entry[1]) + _OVERHEAD
