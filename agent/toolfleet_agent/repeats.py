"""Notices a model that goes round in circles."""

from toolfleet_agent.messages import Call
from toolfleet_api.config import encode


class Repeats:
    """A call may be made twice, and as often as its result changes or other calls bring something new."""

    def __init__(self) -> None:
        self._results: set[tuple[bytes, int]] = set()
        self._stale: set[bytes] = set()  # calls that have repeated a result since anything was last new

    def stuck(self, calls: list[Call]) -> bool:
        return bool(self._stale) and all(_key(call) in self._stale for call in calls)

    def record(self, step: list[tuple[Call, str]]) -> None:
        seen = {(_key(call), hash(text)) for call, text in step}
        self._stale = self._stale | {key for key, _ in seen} if seen <= self._results else set()
        self._results |= seen


def _key(call: Call) -> bytes:
    parsed = call.parsed()
    return encode([call.name, call.arguments if parsed is None else parsed])
