"""A de-duplicating queue with back-off, which never hands one key to two workers."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from toolfleet_operator import metrics
from toolfleet_operator.kinds import RESOURCES, Key

log = logging.getLogger(__name__)
WORKERS = 12
DEADLINE = 120  # seconds for one reconcile


class WorkQueue:
    def __init__(self) -> None:
        self._queue: asyncio.Queue[Key] = asyncio.Queue()
        self._waiting: set[Key] = set()
        self._running: set[Key] = set()
        self._failures: dict[Key, int] = {}
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        metrics.QUEUE.set_function(lambda: len(self._waiting | self._running))

    def add(self, key: Key) -> None:
        if key not in self._waiting:
            self._waiting.add(key)
            if key not in self._running:
                self._queue.put_nowait(key)

    def add_later(self, key: Key, delay: float) -> None:
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(key):
            if timer.when() <= loop.time() + delay:
                return
            timer.cancel()
        self._timers[key] = loop.call_later(delay, self._ring, key)

    def _ring(self, key: Key) -> None:
        del self._timers[key]
        self.add(key)

    async def run(self, reconcile: Callable[[Key], Awaitable[None]]) -> None:
        await asyncio.gather(*(self._work(reconcile) for _ in range(WORKERS)))

    async def _work(self, reconcile: Callable[[Key], Awaitable[None]]) -> None:
        while True:
            key = await self._queue.get()
            self._waiting.remove(key)
            self._running.add(key)
            started, failures = time.monotonic(), self._failures.pop(key, 0)
            try:
                async with asyncio.timeout(DEADLINE):
                    await reconcile(key)
            except Exception:
                log.log(logging.ERROR if failures else logging.DEBUG, "Reconciling %s failed.", key, exc_info=True)
                self._failures[key] = failures + 1
                self.add_later(key, min(0.2 * 2 ** min(failures, 10), 60))
            outcome = "error" if key in self._failures else "ok"
            metrics.RECONCILES.labels(RESOURCES[key.role].name, outcome).observe(time.monotonic() - started)
            self._running.remove(key)
            if key in self._waiting:
                self._queue.put_nowait(key)
