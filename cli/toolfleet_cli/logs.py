"""A workload's log lines, as the command shows them."""

import json
import os
import re
import select
import threading
from collections.abc import Callable, Iterable
from typing import IO

from toolfleet_runtime.audit import mask, spellings

LOG_LINES = 10
SHORTEST_SECRET = 8  # characters; a shorter value, such as a port, turns up in logs by chance
PIPE_SIZE = 1 << 16  # bytes; a longer line loses its middle
AUDIT = re.compile(rb'\{"time":"[^"]*","audit":')
_OURS = re.compile(rb'(?=\{"time": ?"[^"]*", ?"(?:audit|level)":)')  # may follow a server's unfinished line


class Tail:
    """Passes on the lines that come through an unbuffered pipe, except blank ones."""

    def __init__(self, pipe: IO[bytes], take: Callable[[bytes], None]) -> None:
        self._pipe, self._take, self._rest, self._lock = pipe, take, b"", threading.Lock()
        os.set_blocking(pipe.fileno(), False)

    def follow(self) -> None:
        """Until the pipe ends."""
        waiting = select.poll()
        waiting.register(self._pipe, select.POLLIN)
        while waiting.poll() and self.catch_up():
            pass
        with self._lock:
            self._pipe.close()

    def catch_up(self, ended: bool = False) -> bool:
        """Passes on what is written so far, and says whether more can come. `ended` finishes the last line."""
        with self._lock:
            data = b"" if self._pipe.closed else self._pipe.read(PIPE_SIZE)  # None if nothing waits
            *lines, rest = (self._rest + (data or b"") + (b"\n" if ended or data == b"" else b"")).split(b"\n")
            self._rest = rest[:PIPE_SIZE]
            for line in lines:
                for part in filter(bytes.strip, _OURS.split(line)):
                    self._take(part)
            return data != b""


def log_reader(secrets: Iterable[str]) -> Callable[[bytes], str]:
    """Makes a line readable, and takes out these values and whatever else looks like a credential."""
    parts = {line.strip() for secret in secrets for line in secret.splitlines()}
    hidden = spellings(part for part in parts if len(part) >= SHORTEST_SECRET)

    def read(raw: bytes) -> str:
        return mask(_message(raw.decode(errors="replace").rstrip()), hidden)

    return read


def _message(line: str) -> str:
    """The message of one of toolfleet's own log lines. Any other line stays as it is."""
    try:
        record = json.loads(line)
        return " ".join([record["message"], *record.get("error", "").splitlines()[-1:]])
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return line
