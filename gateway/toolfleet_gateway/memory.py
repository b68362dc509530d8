"""Gives back the memory of large messages, which neither the collector nor the allocator would do by itself.

The collector counts objects, not bytes, so a failed call's traceback can keep its payload for thousands of calls.
glibc keeps freed blocks that lie below one in use.
"""

import asyncio
import gc
from contextvars import Context

WORTHWHILE = 4 * 1024 * 1024  # bytes of large messages
DELAY = 1.0  # seconds; a collection holds up every call for some milliseconds
AGAIN_AFTER = 10.0  # seconds, for what still waited in the buffer to a slow server or client


class Sweeper:
    def __init__(self) -> None:
        self._spent = 0
        self._again: asyncio.TimerHandle | None = None

    def spent(self, size: int) -> None:
        """Notes a large message that is no longer needed."""
        if self._spent < WORTHWHILE <= self._spent + size:
            asyncio.get_running_loop().call_later(DELAY, self._sweep, context=Context())
        self._spent += size

    def _sweep(self) -> None:
        self._spent = 0
        _give_back()
        if self._again:
            self._again.cancel()
        self._again = asyncio.get_running_loop().call_later(AGAIN_AFTER, _give_back)


def _give_back() -> None:
    import ctypes  # only now, for the memory that it takes

    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # only glibc has it
        trim(ctypes.c_size_t(0))
