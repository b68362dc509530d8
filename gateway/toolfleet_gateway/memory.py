"""Gives back the memory of large messages, which neither the collector nor the allocator would do by itself.

The collector counts objects, not bytes, so a failed call's traceback can keep its payload for thousands of calls.
glibc keeps freed blocks that lie below one in use.
"""

import asyncio
import gc
from contextvars import Context

WORTHWHILE = 4 * 1024 * 1024  # bytes of large messages
DELAY = 1.0  # seconds; a collection holds up every call for some milliseconds


class Sweeper:
    def __init__(self) -> None:
        self._spent = 0

    def spent(self, size: int) -> None:
        """Notes a large message that is no longer needed."""
        if self._spent < WORTHWHILE <= self._spent + size:
            asyncio.get_running_loop().call_later(DELAY, self._sweep, context=Context())
        self._spent += size

    def _sweep(self) -> None:
        import ctypes  # only now, for the memory that it takes

        self._spent = 0
        gc.collect()
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # only glibc has it
            trim(ctypes.c_size_t(0))
