"""MCP on the wire: what gateways, and the agents that call or imitate them, must agree on."""

import base64
import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from toolfleet_api.config import Json

MODERN = "2026-07-28"  # no handshake and no sessions
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
VERSIONS = (MODERN, *LEGACY)

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
SERVER_KEY = "io.modelcontextprotocol/serverInfo"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602  # also a tool that is unknown, not granted or withheld
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022

# A gateway's own codes. It never lets a server use them.
DENIED = -31001  # no valid token, or no grant
BUSY = -31002  # overload, or a rate limit
UNAVAILABLE = -31003  # the server is starting, is down, or its circuit breaker is open
NO_SESSION = -31004  # the session has ended: initialize again
LOST = -31005  # the server went away during the call
TIMED_OUT = -31006
NOT_SENT = frozenset({DENIED, BUSY, UNAVAILABLE, NO_SESSION})  # the server never saw the call
UNANSWERED = frozenset({LOST, TIMED_OUT})  # the call may have had an effect
SERVER_DOWN = frozenset({UNAVAILABLE, LOST})
UNSENT = {"sent": False}  # the `data` of an INVALID_PARAMS that the gateway itself answers

# The HTTP status of each error in the modern era. Any other comes with 200.
STATUS = {
    PARSE_ERROR: 400,
    INVALID_REQUEST: 400,
    METHOD_NOT_FOUND: 404,
    HEADER_MISMATCH: 400,
    MISSING_CAPABILITY: 400,
    UNSUPPORTED_VERSION: 400,
    BUSY: 429,
    UNAVAILABLE: 503,
}
NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}  # the parameter in Mcp-Name

_PLAIN = re.compile(r"([!-~]([ -~]*[!-~])?)?")
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=")
_TOKEN = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")


class RpcError(Exception):
    """A JSON-RPC error. `status`, if given, is its HTTP status in every era."""

    def __init__(self, code: int, message: str, data: object = None, status: int | None = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data, self.status = code, message, data, status

    def reply(self, request_id: object) -> bytes:
        error = {"code": self.code, "message": self.message} | ({} if self.data is None else {"data": self.data})
        return msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, "error": error})


def reply(request_id: object, result: object) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, "result": result})


def encode_header(value: str) -> str:
    """A value as Mcp-Name and Mcp-Param-* carry it."""
    if _PLAIN.fullmatch(value) and not _WRAPPED.fullmatch(value):
        return value
    return f"=?base64?{base64.b64encode(value.encode()).decode()}?="


def decode_header(value: bytes | None) -> str | None:
    """None if it is missing or malformed."""
    if value is None:
        return None
    try:
        text = value.decode("ascii").strip()
        wrapped = text.startswith("=?") and _WRAPPED.fullmatch(text)
        return base64.b64decode(wrapped[1], validate=True).decode() if wrapped else text
    except ValueError:
        return None


def mirrored(schema: object, arguments: object) -> Iterator[tuple[str, str | None]]:
    """The header and the text of each argument that a tool's schema marks with `x-mcp-header`."""
    properties = schema.get("properties") if isinstance(schema, dict) else None
    for name, part in properties.items() if isinstance(properties, dict) else ():
        value = arguments.get(name) if isinstance(arguments, dict) else None
        header = part.get("x-mcp-header") if isinstance(part, dict) else None
        if isinstance(header, str) and _TOKEN.fullmatch(header):
            text = value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()
            yield f"mcp-param-{header.lower()}", text
        yield from mirrored(part, value)


def routing_headers(method: str, name: str | None, schema: object = None, arguments: object = None) -> dict[str, str]:
    """What a modern POST repeats of its body. `schema` is the tool's `inputSchema`."""
    values = [("mcp-method", method), ("mcp-name", name), *mirrored(schema, arguments)]
    return {"mcp-protocol-version": MODERN} | {key: encode_header(text) for key, text in values if text is not None}


def stateless_request(method: str, params: Json, schema: object = None) -> tuple[dict[str, str], bytes]:
    """The headers and body of one POST to a gateway, from a client without capabilities. The answer is plain JSON."""
    name = params[NAMED_BY[method]] if method in NAMED_BY else None
    headers = {"content-type": "application/json", "accept": "application/json"}
    meta = {VERSION_KEY: MODERN, CAPABILITIES_KEY: {}, **params.get("_meta", {})}
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": meta}}
    return headers | routing_headers(method, name, schema, params.get("arguments")), msgspec.json.encode(body)


def negotiate(requested: object) -> str:
    """The version with which to answer `initialize`."""
    return requested if isinstance(requested, str) and requested in LEGACY else LEGACY[0]


def is_modern(headers: Mapping[bytes, bytes], meta: Mapping[str, Any]) -> bool:
    """Whether a request means to be stateless. If so, it must pass `check_modern`."""
    return VERSION_KEY in meta or headers.get(b"mcp-protocol-version", b"2025-03-26").decode("latin-1") not in LEGACY


def check_modern(headers: Mapping[bytes, bytes], method: str, name: str | None, meta: Mapping[str, Any]) -> None:
    """Raises `RpcError` unless a stateless request is complete, and its headers say what its body says."""
    version = meta.get(VERSION_KEY)
    if version is None and (named := decode_header(headers.get(b"mcp-protocol-version"))) not in (None, *VERSIONS):
        raise _unsupported(named, f"The header mcp-protocol-version must be one of {', '.join(VERSIONS)}.")
    if not isinstance(version, str) or not isinstance(meta.get(CAPABILITIES_KEY), dict):
        raise RpcError(INVALID_PARAMS, f"params._meta needs {VERSION_KEY} and {CAPABILITIES_KEY}.", status=400)
    check_header(headers, b"mcp-protocol-version", version)
    if version != MODERN:
        raise _unsupported(version, f"A request without a handshake must use {MODERN}.")
    check_header(headers, b"mcp-method", method)
    if name is not None:
        check_header(headers, b"mcp-name", name)


def _unsupported(version: str | None, message: str) -> RpcError:
    return RpcError(UNSUPPORTED_VERSION, message, {"supported": VERSIONS, "requested": version}, 400)


def check_header(headers: Mapping[bytes, bytes], header: bytes, expected: str | None) -> None:
    if decode_header(headers.get(header)) != expected:
        raise RpcError(
            HEADER_MISMATCH, f"The header {header.decode()} is missing, or differs from the body.", None, 400
        )
