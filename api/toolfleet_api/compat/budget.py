"""Bounds the work of a comparison, since a server writes the schemas."""

STEPS_PER_TOOL = 100_000
STEPS_IN_ALL = 1_000_000


class Unsure(Exception):
    """The schemas cannot be compared, for the reason given."""


class Budget:
    def __init__(self) -> None:
        self._left, self._floor = STEPS_IN_ALL, 0

    def next_tool(self) -> None:
        self._floor = max(0, self._left - STEPS_PER_TOOL)

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < self._floor:
            raise Unsure("it is too intricate")
