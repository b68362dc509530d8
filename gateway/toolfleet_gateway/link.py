"""One conversation with a server, in one era: ids, time limits, and whom each message is for."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from toolfleet_api.config import Json
from toolfleet_gateway.calls import LEVELS, Call
from toolfleet_gateway.laggards import Laggards
from toolfleet_gateway.messages import Fields, Message, ServerError, encode, field, notification, parse
from toolfleet_gateway.questions import Questions
from toolfleet_gateway.strays import Strays
from toolfleet_gateway.wire import Down, Stale, Wire, spawn
from toolfleet_runtime import mcp
from toolfleet_runtime.mcp import RpcError

IDENTITY = {"name": "toolfleet-gateway", "version": "1"}
_ENVELOPE = (mcp.VERSION_KEY, mcp.CAPABILITIES_KEY, mcp.CLIENT_KEY, mcp.LOG_LEVEL_KEY)


@dataclass(slots=True)
class Pending:
    answer: "asyncio.Future[Fields]"
    call: Call | None  # None for the gateway's own requests
    started: float
    timeout: float | None
    timer: asyncio.TimerHandle | None = None


class Link:
    def __init__(
        self,
        wire: Wire,
        capabilities: Json,
        shared: bool,
        heard: Callable[["Link", Message], None],
        gone: Callable[["Link", Down | None], None],
    ) -> None:
        self.wire, self.shared = wire, shared
        self.modern = False
        self.about: Json = {}  # capabilities, serverInfo and instructions, as `initialize` gives them
        self.pending: dict[int, Pending] = {}
        self.questions = Questions(self, capabilities)
        self.closed: asyncio.Task[None] | None = None
        self.used = self.answered = time.monotonic()
        self._heard, self._gone = heard, gone
        self._loop = asyncio.get_running_loop()
        self._last_id = 0
        self._strays = Strays()
        self._laggards = Laggards(self._start_timer)
        self._levels: tuple[str, ...] = ()  # that a legacy server has been asked for
        self._why: Down | None = None

    def check_open(self) -> None:
        if self.closed:
            raise self._why if self._why and not self.about else Stale()

    def offers(self, capability: str, feature: str | None = None) -> bool:
        offer = self.about["capabilities"].get(capability)
        return isinstance(offer, dict) and (feature is None or offer.get(feature) is True)

    async def request(
        self, method: str, params: Fields, timeout: float | None, call: Call | None = None, schema: object = None
    ) -> Fields:
        """The server's result. Raises `RpcError`. `schema` is that of a tool whose arguments go into headers too."""
        self.check_open()
        if call and call.level and not self.modern:
            self._lower_level(call.level)
        request_id = self._last_id = self._last_id + 1
        headers = None
        if self.modern and self.wire.streams:
            headers = mcp.routing_headers(
                method, call.name if call else None, schema, schema and field(params, "arguments")
            )
        if self.modern or (call and (call.meta or "_meta" in params)):
            params = {**params, "_meta": self._meta(call, request_id)}
        pending = self.pending[request_id] = Pending(self._loop.create_future(), call, time.monotonic(), timeout)
        self._laggards.add(request_id)
        try:
            self.wire.send(encode(Message("2.0", request_id, method, params)), request_id, headers)
            return await pending.answer
        finally:
            self._laggards.discard(request_id)
            if pending.timer:
                pending.timer.cancel()
            if call:
                self.used = time.monotonic()
            if self.pending.pop(request_id, None):
                self._cancel(request_id, "The client cancelled the request.")

    def _meta(self, call: Call | None, request_id: int) -> Json:
        meta = dict(call.meta) if call else {}
        if "progressToken" in meta:
            meta["progressToken"] = request_id
        if not self.modern:
            for key in _ENVELOPE:
                meta.pop(key, None)
        elif not (call and call.client.modern):
            meta |= {mcp.VERSION_KEY: mcp.MODERN, mcp.CLIENT_KEY: IDENTITY}
            meta[mcp.CAPABILITIES_KEY] = call.client.capabilities if call else {}
            if call:
                meta[mcp.LOG_LEVEL_KEY] = call.level or "info"
        return meta

    def _lower_level(self, level: str) -> None:
        """A legacy server has one level for all. It gets the lowest, and each client is given its share."""
        if self.shared or not self.offers("logging") or level in self._levels:
            return
        self._levels = LEVELS[LEVELS.index(level) :]
        self._last_id += 1
        request = {"jsonrpc": "2.0", "id": self._last_id, "method": "logging/setLevel", "params": {"level": level}}
        self.wire.send(encode(request))

    def _start_timer(self, request_id: int) -> None:
        if (pending := self.pending.get(request_id)) and pending.timeout:
            left = pending.started + pending.timeout - time.monotonic()
            pending.timer = self._loop.call_later(left, self._expire, request_id, pending.timeout)

    def _expire(self, request_id: int, timeout: float) -> None:
        if request_id in self.pending:
            self.failed(request_id, RpcError(mcp.TIMED_OUT, f"The server did not answer within {timeout:g} s."))
            self._cancel(request_id, "The request timed out.")

    def _cancel(self, request_id: int, reason: str) -> None:
        self.wire.abandon(request_id)
        if self.about and not self.closed and not (self.modern and self.wire.streams):
            self.wire.send(notification("notifications/cancelled", {"requestId": request_id, "reason": reason}))

    def calls(self) -> list[Call]:
        return [pending.call for pending in self.pending.values() if pending.call]

    def awaits(self, request_id: int) -> bool:
        return request_id in self.pending

    def failed(self, request_id: int, error: RpcError) -> None:
        if (pending := self.pending.pop(request_id, None)) and not pending.answer.done():
            pending.answer.set_exception(error)

    def received(self, data: bytes, origin: int | None = None) -> None:
        try:
            message = parse(data)
        except RpcError:
            return self._strays.take(self, data, origin)
        if message.jsonrpc and message.method is not None:
            with contextlib.suppress(RecursionError):
                self._incoming(message, self.pending.get(origin) if origin else None, origin is not None)
        elif not message.jsonrpc or (message.result is None and not message.error):
            self._strays.take(self, data, origin)
        elif (key := message.id or origin) and (type(key) is int or (key := _number(key))):
            self.answered = time.monotonic()
            if message.result is None or message.error:
                self.failed(key, ServerError(message.error or {}))
            elif (pending := self.pending.pop(key, None)) and not pending.answer.done():
                pending.answer.set_result(message.result)
        return None

    def _incoming(self, message: Message, origin: Pending | None, on_stream: bool) -> None:
        call = origin.call if origin else None
        if message.id is not None:
            self.questions.put(message, call)
        elif message.method == "notifications/progress":
            pending = self.pending.get(_number(field(message.params, "progressToken")))
            if pending and pending.call and message.params and "progressToken" in pending.call.meta:
                params = message.params | {"progressToken": pending.call.meta["progressToken"]}
                pending.call.outlet.put(notification(message.method, params))
        elif message.method == "notifications/cancelled":
            self.questions.withdraw(field(message.params, "requestId"))
        elif (message.method or "").endswith(("/list_changed", "/resources/updated", "/subscriptions/acknowledged")):
            self._heard(self, message)
        elif on_stream or not self.shared:  # what a shared server says outside any stream could be about anyone
            self._pass_on(message, [call] if call else [] if on_stream else self.calls(), on_stream)

    def _pass_on(self, message: Message, calls: list[Call], on_stream: bool) -> None:
        if not calls and not on_stream:
            self._heard(self, message)
        elif len({call.party for call in calls}) == 1:
            call = calls[-1]
            if message.method != "notifications/message" or call.hears(field(message.params, "level")):
                call.outlet.put(encode(message))

    def ended(self, why: Down) -> None:
        if not self.closed:
            self._why = why
            self.close(why)

    def retire(self) -> None:
        self.close(patience=300)

    def close(self, why: Down | None = None, patience: float = 0) -> asyncio.Task[None]:
        """Takes no more requests. Calls under way have `patience` seconds to finish."""
        if not self.closed:
            self.closed = spawn(self._close(why or Down("Unreachable", "The server was stopped.", mcp.LOST), patience))
            self._gone(self, why)
        return self.closed

    async def _close(self, why: Down, patience: float) -> None:
        if patience and (answers := [pending.answer for pending in self.pending.values() if pending.call]):
            await asyncio.wait(answers, timeout=patience)
        for request_id, pending in list(self.pending.items()):
            # Whatever became of the gateway's own request, the call that waits for it has not been sent.
            code = mcp.LOST if pending.call else mcp.UNAVAILABLE
            self.failed(request_id, Down(why.problem.reason, why.message, code, why.failure))
        self.questions.close()
        await self.wire.close()


def _number(value: object) -> int:
    """One of our ids, also from a server that has turned it into text. None of them is 0."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 19:
        return int(value)
    return value if type(value) is int else 0
