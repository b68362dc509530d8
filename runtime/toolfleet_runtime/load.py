"""The calls in flight, as autoscaling reads them."""

import time


class Load:
    """`with load:` around each call."""

    __slots__ = ("_last", "_peak", "now")

    def __init__(self) -> None:
        self.now = self._peak = 0
        self._last = time.monotonic()

    def __enter__(self) -> None:
        self.now += 1
        if self.now > self._peak:
            self._peak = self.now

    def __exit__(self, *_: object) -> None:
        self.now -= 1
        self._last = time.monotonic()

    def take_peak(self) -> int:
        peak, self._peak = self._peak, self.now
        return peak

    def idle_seconds(self) -> float:
        return 0 if self.now else time.monotonic() - self._last
