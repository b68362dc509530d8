"""A workload's log lines, as the command shows them."""

import json
import os
import select
import threading
from collections.abc import Callable, Iterable
from typing import IO

from toolfleet_runtime.audit import MASK, mask, spellings

LOG_LINES = 10
SHORTEST_SECRET = 8  # characters; a shorter value, such as a port, turns up in logs by chance
PIPE_SIZE = 1 << 16  # bytes; a longer line is broken


class Tail:
    """Passes on the lines that come through an unbuffered pipe."""

    def __init__(self, pipe: IO[bytes], take: Callable[[bytes], None]) -> None:
        self._pipe, self._take, self._rest, self._lock = pipe, take, b"", threading.Lock()
        os.set_blocking(pipe.fileno(), False)

    def follow(self) -> None:
        """Until the pipe ends."""
        waiting = select.poll()
        waiting.register(self._pipe, select.POLLIN)
        while waiting.poll() and self._read():
            pass
        with self._lock:
            self._pipe.close()

    def catch_up(self) -> None:
        """Returns once every line that is already written has been passed on."""
        self._read()

    def _read(self) -> bool:
        with self._lock:
            if self._pipe.closed or (data := self._pipe.read(PIPE_SIZE)) is None:
                return not self._pipe.closed
            *lines, self._rest = (self._rest + data).split(b"\n")
            if self._rest and (not data or len(self._rest) >= PIPE_SIZE):
                lines, self._rest = [*lines, self._rest], b""
            for line in lines:
                self._take(line)
            return bool(data)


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
