"""Notices a model that goes round in circles."""

from toolfleet_agent.messages import Call
from toolfleet_api.config import encode


class Repeats:
    """A call may be made twice, and as often as its result changes or other calls bring something new."""

    def __init__(self) -> None:
        self._results: dict[bytes, set[int]] = {}
        self._stale = False  # the last step brought nothing new

    def stuck(self, calls: list[Call]) -> bool:
        return self._stale and all(_key(call) in self._results for call in calls)

    def record(self, step: list[tuple[Call, str]]) -> None:
        self._stale = all(hash(text) in self._results.get(_key(call), ()) for call, text in step)
        for call, text in step:
            self._results.setdefault(_key(call), set()).add(hash(text))


def _key(call: Call) -> bytes:
    parsed = call.parsed()
    return encode([call.name, call.arguments if parsed is None else parsed])
