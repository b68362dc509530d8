"""One JSON line on standard output for each call and each refusal."""

import asyncio
import atexit
import contextlib
import json
import os
import re
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from urllib.parse import quote, quote_plus

import msgspec

from toolfleet_runtime import logs

SECRET_PREFIX = "TOOLFLEET_SECRET_"
MASK = "[redacted]"
BATCH = 0.025  # seconds; lines that follow each other more closely share a write
MAX_NAME = 256
MAX_PAYLOAD = 4096  # characters
_SCANNED = 1 << 20  # bytes; of a larger encoded payload only the size is logged
_KEY = r"passw|passphrase|secret|token|api.?key|access.?key|private.?key|authorization|credential|cookie"
_SECRET_KEY = re.compile(_KEY, re.IGNORECASE)
_SECRET_TEXT = re.compile(
    r"(?:bearer|basic) [\w.~+/=-]{8,}|eyJ[\w-]{8,}\.[\w.-]+|\b(?:sk-|gh[opsu]_|github_pat_|xox.-|AKIA)[\w-]{12,}"
    rf"|(?<=://)[^/\s:@]+:[^/\s@]+(?=@)|-----BEGIN [A-Z ]*PRIVATE KEY[^-]*-----[^-]*"
    rf"""|(?:{_KEY})\w{{0,16}}["']?\s?[:=]\s?(?:"[^"]*|'[^']*|(?:bearer |basic )?[^\s,&]+)""",
    re.IGNORECASE,
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_output = open(1, "wb", closefd=False)  # noqa: SIM115
_waiting = bytearray()
_flushed = 0.0


class _Line(msgspec.Struct, omit_defaults=True, gc=False):
    time: datetime
    audit: str
    caller: str | None
    tool: str | None
    outcome: str
    duration_ms: float
    trace_id: str | None
    user: str | None = None
    arguments: str | None = None
    result: str | None = None


def spellings(secrets: Iterable[str]) -> list[str]:
    """Each as it is, and as JSON, Python and URLs escape it. The longest comes first, since one may hold another."""
    forms: set[str] = set()
    for text in filter(None, map(str.strip, secrets)):
        forms |= {quoted[1:-1] for quoted in (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text))}
        data = text.encode(errors="replace")
        forms |= {text, repr(data)[2:-1], quote(data), quote(data, safe=""), quote_plus(data)}
    return sorted(forms, key=len, reverse=True)


_secrets = spellings(value for name, value in os.environ.items() if name.startswith(SECRET_PREFIX))
_encoder = msgspec.json.Encoder()


def record(
    method: str,
    caller: str | None,
    tool: str | None,
    outcome: str,
    seconds: float = 0,
    *,
    user: str | None = None,
    payloads: tuple[object, object] | None = None,
) -> None:
    """Pass `payloads`, the arguments and the result as values or encoded JSON, only under `config.audit_payloads`."""
    line = _Line(
        datetime.now(UTC),
        method[:MAX_NAME],
        caller,
        tool and tool[:MAX_NAME],
        outcome,
        int(seconds * 1e6) / 1e3,
        logs.trace_id(),
        user[:MAX_NAME] if user else None,
    )
    if payloads:
        line.arguments, line.result = map(_shown, payloads)
    first = not _waiting
    _encoder.encode_into(line, _waiting, -1)
    _waiting.append(10)
    if time.monotonic() > _flushed + BATCH:
        flush()
    elif first:
        asyncio.get_running_loop().call_later(BATCH, flush)


@atexit.register
def flush() -> None:
    global _flushed
    if _waiting:
        _flushed = time.monotonic()
        with contextlib.suppress(OSError, ValueError):
            _output.write(_waiting)
            _output.flush()
        _waiting.clear()


def mask(text: str, also: Iterable[str] = ()) -> str:
    """The text without these secrets, this process's own, or anything that looks like one."""
    text = _COLOUR.sub("", text)  # a logger that highlights numbers or URLs puts its codes inside them
    for secret in (*also, *_secrets):
        text = text.replace(secret, MASK)
    return _SECRET_TEXT.sub(MASK, text)


def _redact(value: object) -> object:
    if isinstance(value, dict):
        return {mask(str(k)): MASK if _SECRET_KEY.search(str(k)) else _redact(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_redact(item) for item in value[:MAX_PAYLOAD]]
    return mask(value[: 2 * MAX_PAYLOAD]) if isinstance(value, str) else value


def _shown(payload: object) -> str | None:
    if not payload:
        return None
    try:
        if isinstance(payload, bytes | msgspec.Raw):
            if len(payload) > _SCANNED:
                return f"[{len(payload)} bytes]"
            payload = msgspec.json.decode(payload)
        text = msgspec.json.encode(_redact(payload)).decode()
    except (ValueError, RecursionError):
        return "[unreadable]"
    return text if len(text) <= MAX_PAYLOAD else f"{text[:MAX_PAYLOAD]}…"
