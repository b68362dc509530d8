"""Puts off the cost of timers and watching tasks until a call turns out to be slow. Most are not."""

import asyncio
from collections.abc import Callable
from contextvars import Context
from typing import Generic, TypeVar

T = TypeVar("T")
TICK = 0.025  # seconds


class Laggards(Generic[T]):
    """Calls `slow` with each item that is still there after one to two ticks."""

    def __init__(self, slow: Callable[[T], object]) -> None:
        self._slow = slow
        self._young: set[T] = set()
        self._old: set[T] = set()
        self._ticking = False

    def add(self, item: T) -> None:
        self._young.add(item)
        if not self._ticking:
            self._ticking = True
            asyncio.get_running_loop().call_later(TICK, self._tick, context=Context())

    def discard(self, item: T) -> None:
        self._young.discard(item)
        self._old.discard(item)

    def _tick(self) -> None:
        due, self._old, self._young = self._old, self._young, set()
        self._ticking = bool(self._old)
        if self._ticking:
            asyncio.get_running_loop().call_later(TICK, self._tick)
        for item in due:
            self._slow(item)
