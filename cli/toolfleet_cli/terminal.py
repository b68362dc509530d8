"""All that the command prints. Results go to standard output and the rest to standard error, always as inert text."""

import contextlib
import json
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence

import click

from toolfleet_api.text import inert, one_line


class Failure(click.ClickException):
    """Ends the command with a message, and no traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(inert(message))


class BadInput(Failure):
    exit_code = 2


def show(text: str, end: str = "\n") -> None:
    print(inert(text.replace("\r\n", "\n")), end=end, flush=True)


def tell(text: str, end: str = "\n") -> None:
    print(inert(text) + end, end="", file=sys.stderr, flush=True)


def as_json(value: object, indent: int | None = None) -> str:
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return text if inert(text) == text else json.dumps(value, indent=indent)


def show_json(value: object) -> None:
    # Python's fast encoder does not indent.
    print(as_json(value, 2 if sys.stdout.isatty() else None), flush=True)


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """On a terminal, the last column is cut to fit."""
    lines = [header, *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) + 3 for column in range(len(header) - 1)]
    room = max(20, shutil.get_terminal_size().columns - sum(widths)) if sys.stdout.isatty() else 120
    padded = ("".join(map(str.ljust, line, widths)) + one_line(line[-1], room) for line in lines)
    print("\n".join(line.rstrip() for line in padded), flush=True)


@contextlib.contextmanager
def waiting(describe: Callable[[], str], after: float = 2) -> Iterator[None]:
    """Says what the command waits for after so many seconds, and then every ten."""

    def report() -> None:
        pause = after
        while not done.wait(pause):
            tell(f"{describe()} ({time.monotonic() - start:.0f} s)")
            pause = 10

    done, start = threading.Event(), time.monotonic()
    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def suggest(name: str, known: Sequence[str]) -> str:
    """A sentence to follow "there is no NAME"."""
    from difflib import get_close_matches

    if close := get_close_matches(name, known):
        return f" Did you mean {one_line(' or '.join(close))}?"
    return f" There are: {one_line(', '.join(known))}." if known else ""
