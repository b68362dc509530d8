"""JSON-RPC messages, parsed one level deep. What lies below stays the bytes that it came as."""

import re
from typing import Any

import msgspec
from msgspec import Raw

from toolfleet_runtime.mcp import INTERNAL_ERROR, INVALID_REQUEST, NOT_SENT, PARSE_ERROR, UNANSWERED, UNSENT, RpcError

Fields = dict[str, Any]  # each value is `Raw`, or else plain data that the gateway put there
MAX_DEPTH = 128


class Message(msgspec.Struct, omit_defaults=True, gc=False):
    jsonrpc: str | None = None
    id: int | str | None = None
    method: str | None = None
    params: dict[str, Raw] | None = None
    result: dict[str, Raw] | None = None
    error: dict[str, Raw] | None = None


class ServerError(RpcError):
    """An error that the other side answered with."""

    def __init__(self, error: Fields) -> None:
        code, message = field(error, "code"), field(error, "message")
        if not isinstance(code, int) or code in NOT_SENT | UNANSWERED:
            code = INTERNAL_ERROR
        super().__init__(code, message if isinstance(message, str) else "The server gave no reason.")
        self._error = dict(error)
        if field(error, "data") == UNSENT:
            del self._error["data"]

    def reply(self, request_id: object) -> bytes:
        error = self._error | {"code": self.code, "message": self.message}
        return encode({"jsonrpc": "2.0", "id": request_id, "error": error})


encode = msgspec.json.Encoder().encode
decode_exactly = msgspec.json.Decoder(float_hook=lambda text: Raw(text.encode())).decode
_decode = msgspec.json.Decoder(Message).decode
_ESCAPE = re.compile(rb"(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)")
_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STRING = re.compile(rb'"[^"]*"')


def field(fields: Fields | None, key: str) -> Any:
    value = fields.get(key) if fields else None
    return decode_exactly(value) if type(value) is Raw else value


def parse(data: bytes) -> Message:
    """Raises `RpcError`."""
    try:
        try:
            return _decode(data)
        except ValueError:
            return _decode(_well_formed(data))
    except msgspec.ValidationError as error:
        raise RpcError(INVALID_REQUEST, f"This is not a JSON-RPC message: {error}.", status=400) from None
    except (ValueError, RecursionError) as error:
        raise RpcError(PARSE_ERROR, f"This is not JSON: {error}.", status=400) from None


def _well_formed(data: bytes) -> bytes:
    """JavaScript writes half a surrogate pair when it cuts a string short, and no UTF-8 parser takes that."""
    whole = _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], data)
    return whole.decode("utf-8-sig", "replace").encode()


def check_depth(data: bytes) -> None:
    """Counts brackets, since building the objects could take a hundred times the memory of their text."""
    if _few(data, b"[") and _few(data, b"{"):
        return
    brackets = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_SQUARE, _NOT_STRUCTURE)
    brackets = _STRING.sub(b"", brackets.replace(b'""', b""))
    steep = b"[" * (MAX_DEPTH + 1) in brackets
    for _ in range(0 if steep else MAX_DEPTH):
        if brackets == (brackets := brackets.replace(b"[]", b"")):
            break
    if steep or b"[]" in brackets:
        raise RpcError(INVALID_REQUEST, f"The message is nested deeper than the limit of {MAX_DEPTH}.", status=400)


def _few(data: bytes, bracket: bytes) -> bool:
    """Whether it occurs at most half the limit's times. `find` is many times faster than `count` on long text."""
    at = found = 0
    while found <= MAX_DEPTH // 2 and (at := data.find(bracket, at) + 1):
        found += 1
    return found <= MAX_DEPTH // 2


def notification(method: str, params: Fields | None = None) -> bytes:
    return encode(Message("2.0", None, method, params))


def single_line(data: bytes) -> bytes:
    """In valid JSON a line break can only be white space."""
    return data.replace(b"\n", b" ").replace(b"\r", b" ") if 10 in data or 13 in data else data
