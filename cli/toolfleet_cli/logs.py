"""A workload's log lines, as the command shows them."""

import json
from collections.abc import Callable, Iterable

from toolfleet_runtime.audit import MASK, mask, spellings

LOG_LINES = 10
SHORTEST_SECRET = 8  # characters; a shorter value, such as a port, turns up in logs by chance


def log_reader(secrets: Iterable[str]) -> Callable[[bytes], str]:
    """Makes a line readable, and takes out these values and whatever else looks like a credential."""
    parts = {line.strip() for secret in secrets for line in secret.splitlines()}
    hidden = spellings(part for part in parts if len(part) >= SHORTEST_SECRET)

    def read(raw: bytes) -> str:
        line = _message(raw.decode(errors="replace").rstrip())
        for part in hidden:
            line = line.replace(part, MASK)
        return mask(line)

    return read


def _message(line: str) -> str:
    """The message of one of toolfleet's own log lines. Any other line stays as it is."""
    try:
        record = json.loads(line)
        return " ".join([record["message"], *record.get("error", "").splitlines()[-1:]])
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return line
