"""What a server sends that is not one plain message: banners, log lines, batches and damaged answers."""

import contextlib
import logging
import re

import msgspec

from toolfleet_api.text import one_line
from toolfleet_gateway.messages import encode
from toolfleet_gateway.wire import Sink
from toolfleet_runtime import audit
from toolfleet_runtime.mcp import INTERNAL_ERROR, RpcError

log = logging.getLogger(__name__)
LOGGED = 200  # lines of each process
_ID_FIRST = re.compile(rb'\s*\{(?:\s*"jsonrpc"\s*:\s*"2.0"\s*,)?\s*"id"\s*:\s*(\d{1,18})\s*,\s*"(?:res|err|jsonrpc)')
_ID_LAST = re.compile(rb'"id"\s*:\s*(\d{1,18})\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$')


class Strays:
    def __init__(self) -> None:
        self._count = 0

    def take(self, sink: Sink, data: bytes, origin: int | None) -> None:
        if b'"jsonrpc"' not in data:
            return self._log(data)
        if data.lstrip().startswith(b"["):
            with contextlib.suppress(ValueError, RecursionError):
                for member in msgspec.json.decode(data, type=list[dict[str, msgspec.Raw]]):
                    sink.received(encode(member), origin)
                return None
        if (start := data.find(b"{")) > 0 and data[:start].strip():
            self._log(data[:start])  # printed without a line break, just before a message
            return sink.received(data[start:], origin)
        if found := _ID_FIRST.match(data) or _ID_LAST.search(data[-100:]):
            return sink.failed(int(found[1]), RpcError(INTERNAL_ERROR, "The server's answer is not valid JSON-RPC."))
        return self._log(data)

    def _log(self, data: bytes) -> None:
        if self._count < LOGGED and data.strip():
            self._count += 1
            log.info("The server printed: %s", one_line(audit.mask(data[:2000].decode(errors="replace"))))
