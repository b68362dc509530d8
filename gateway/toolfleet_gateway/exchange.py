"""One JSON-RPC request from arrival to answer: its era, its trace, its audit line, and the methods that end here."""

import asyncio
import time
from typing import TYPE_CHECKING

from toolfleet_api.config import Json
from toolfleet_gateway import metrics
from toolfleet_gateway.bridge import for_client, recode
from toolfleet_gateway.calls import LEVELS, Call, declared
from toolfleet_gateway.limits import LARGE
from toolfleet_gateway.messages import Fields, Message, ServerError, encode, field
from toolfleet_gateway.streams import Stream
from toolfleet_gateway.watchers import SECTIONS
from toolfleet_gateway.wire import spawn
from toolfleet_runtime import audit, mcp, tracing
from toolfleet_runtime.asgi import Receive
from toolfleet_runtime.mcp import RpcError

if TYPE_CHECKING:
    from toolfleet_gateway.service import Gateway

CANCELLED = -32800
LEGACY_ONLY = ("initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")
MODERN_ONLY = ("server/discover", "subscriptions/listen")
_OWN = frozenset({*LEGACY_ONLY, *MODERN_ONLY})
OUTCOMES = {
    mcp.DENIED: "denied",
    mcp.BUSY: "busy",
    mcp.UNAVAILABLE: "unavailable",
    mcp.LOST: "lost",
    mcp.TIMED_OUT: "timeout",
    mcp.INTERNAL_ERROR: "server_error",
    CANCELLED: "cancelled",
}


class Exchange:
    __slots__ = ("_attendant", "_call", "_cancelled", "_gateway", "_receive", "_stream", "_task")

    def __init__(self, gateway: "Gateway", call: Call, stream: Stream | None, receive: Receive) -> None:
        """`stream` is the request's own response, if it has one."""
        self._gateway, self._call, self._stream, self._receive = gateway, call, stream, receive
        self._attendant: asyncio.Task[None] | None = None
        self._task = asyncio.current_task(gateway.loop)
        self._cancelled = False

    async def run(self) -> tuple[int, bytes]:
        """The HTTP status and the answer."""
        call, began = self._call, time.perf_counter()
        parent = call.meta.get("traceparent") or call.headers.get(b"traceparent")
        with tracing.Span(call.method[:100], parent) as span:
            if parent or tracing.exporting():
                call.meta["traceparent"] = span.traceparent
            try:
                result = for_client(call, await self._attended())
                status, answer = 200, encode(Message("2.0", call.id, result=result))
            except RpcError as error:
                recode(call, error)
                if call.outcome == "ok":
                    call.outcome = (
                        "server_error" if isinstance(error, ServerError) else OUTCOMES.get(error.code, "bad_request")
                    )
                status = error.status or (mcp.STATUS.get(error.code, 200) if call.client.modern else 200)
                answer = error.reply(call.id)
            self._record(span, time.perf_counter() - began, answer)
        if len(answer) > LARGE:
            self._gateway.sweeper.spent(len(answer))
        return status, answer

    def _record(self, span: tracing.Span, seconds: float, answer: bytes) -> None:
        call = self._call
        metrics.observe(call.method, (call.listed and call.name) or "", call.outcome, seconds)
        if call.method != "ping":
            payloads = (call.params.get("arguments"), answer) if self._gateway.config.audit_payloads else None
            caller, user = call.client.owner
            audit.record(
                call.method, caller, call.name, call.outcome, seconds, user=user.decode("latin-1"), payloads=payloads
            )
        if tracing.exporting():
            span.set("mcp.method.name", call.method[:100])
            span.set("toolfleet.caller", call.client.caller.name)
            if call.listed and call.name:
                span.set("gen_ai.tool.name", call.name)
            if call.outcome != "ok":
                span.fail(call.outcome)

    async def _attended(self) -> Fields:
        call, session = self._call, self._call.client.session
        if call.method == "subscriptions/listen" and call.client.modern and self._stream:
            self._check()
            await self._gateway.subscriptions.listen(call, self._stream, self._receive)
            return {"_meta": {mcp.SUBSCRIPTION_KEY: call.id}}
        self._gateway.admission.enter(call.client.caller.name)
        self._gateway.laggards.add(self)
        if session:
            session.calls[call.id] = self._cancel
        try:
            self._check()
            with self._gateway.load:
                return await (self._own() if call.method in _OWN else self._gateway.relay.answer(call))
        except asyncio.CancelledError:
            if not (self._cancelled and self._task) or self._task.uncancel():
                raise
            raise RpcError(CANCELLED, "The request was cancelled.") from None
        except RecursionError:
            raise RpcError(mcp.INTERNAL_ERROR, "The server's answer is nested too deeply.") from None
        finally:
            self._task = None
            self._gateway.admission.leave(call.client.caller.name)
            self._gateway.laggards.discard(self)
            if self._attendant:
                self._attendant.cancel()
                self._attendant = None  # its traceback leads back here, and the cycle would keep the payload
            if session:
                session.calls.pop(call.id, None)

    def attend(self) -> None:
        if self._stream:
            self._attendant = spawn(self._stream.attend(self._receive, self._cancel))

    def _cancel(self) -> None:
        if self._task and not self._cancelled:
            self._cancelled = True
            self._task.cancel()

    def _check(self) -> None:
        call = self._call
        if call.client.modern:
            mcp.check_modern(call.headers, call.method, call.name, call.meta)
            call.level = _level(call.meta[mcp.LOG_LEVEL_KEY]) if mcp.LOG_LEVEL_KEY in call.meta else None
        elif call.client.session:
            call.level = call.client.session.level

    async def _own(self) -> Fields:
        call, client, gateway = self._call, self._call.client, self._gateway
        if call.method not in (MODERN_ONLY if client.modern else LEGACY_ONLY):
            raise RpcError(mcp.METHOD_NOT_FOUND, f"This version of MCP has no {call.method}.")
        if call.method.startswith("resources/"):
            return await gateway.subscriptions.change(call)
        if call.method == "logging/setLevel" and client.session:
            client.session.level = _level(field(call.params, "level"))
        if call.method in ("ping", "logging/setLevel"):
            return {}
        await gateway.relay.supervisor.wait()
        about = gateway.relay.supervisor.discovery.about
        if call.method == "server/discover":
            rest = {key: about[key] for key in about.keys() - {"serverInfo", "protocolVersion"}}
            identity = {mcp.SERVER_KEY: about["serverInfo"]}
            return rest | {
                "supportedVersions": mcp.VERSIONS,
                "capabilities": _capabilities(about, True),
                "_meta": identity,
            }
        client.capabilities = declared(field(call.params, "capabilities"))
        if client.session and client.session.sse:
            client.session.capabilities = client.capabilities
            gateway.subscriptions.of_session(client, call.headers).client = client
        else:
            client.session = gateway.sessions.open(client.owner, client.capabilities)
        version = mcp.negotiate(field(call.params, "protocolVersion"))
        return about | {"protocolVersion": version, "capabilities": _capabilities(about, False)}


def _level(level: object) -> str:
    if not isinstance(level, str) or level not in LEVELS:
        raise RpcError(mcp.INVALID_PARAMS, f"The log level must be one of {', '.join(LEVELS)}.")
    return level


def _capabilities(about: Json, modern: bool) -> Json:
    """Any list can change here, since grants and policy do."""
    offered = {key: value for key, value in about["capabilities"].items() if not (modern and key == "tasks")}
    return offered | {
        key: offered[key] | {"listChanged": True} for key in SECTIONS if isinstance(offered.get(key), dict)
    }
