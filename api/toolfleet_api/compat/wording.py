"""Paths and values, cut to fit in a line about a change."""

from toolfleet_api.config import encode
from toolfleet_api.text import one_line


def join(path: str, name: str) -> str:
    return f"{path[-150:]}.{name[:60]}" if path else name[:60] or '""'


def show(value: object) -> str:
    return one_line(encode(value).decode(), 60)
