"""Reads the files that users hand the command. An error never quotes one, since it may hold a secret."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Any

from toolfleet_cli.terminal import Failure

MAX_BYTES = 64 << 20
MAX_COMMENTED = 1 << 20  # characters; json5 is slow


def label(path: str) -> str:
    return "standard input" if path == "-" else path


def read_text(path: str) -> str:
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise Failure(f"{label(path)} is larger than {MAX_BYTES >> 20} MiB.")
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise Failure(f"Cannot read {label(path)}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise Failure(f"{label(path)} is not UTF-8 at byte {error.start}; save it as UTF-8.") from None


def read_json(path: str) -> Any:
    """Comments and trailing commas are allowed, as in editors' settings."""
    if not (text := read_text(path)).strip():
        raise Failure(f"{label(path)} is empty.")
    try:
        try:
            return json.loads(text)
        except json.JSONDecodeError:
            if len(text) > MAX_COMMENTED:
                raise
            import json5

            return json5.loads(text)
    except ValueError as error:
        raise Failure(f"{label(path)} is not JSON: {str(error).replace('<string>:', 'line ')}.") from None
    except RecursionError:
        raise Failure(f"{label(path)} nests too deeply.") from None


def read_token(path: str) -> str:
    words = read_text(path).split()
    if len(words) != 1 or not (words[0].isascii() and words[0].isprintable()):
        raise Failure(f"{label(path)} must hold one bearer token in ASCII, and nothing else.")
    return words[0]
