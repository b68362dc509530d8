"""The gateway, as the runtime hosts it."""

import asyncio
import contextlib
import os
import stat

from toolfleet_api.config import GatewayConfig, Json, Report
from toolfleet_gateway import metrics
from toolfleet_gateway.bridge import Bridge
from toolfleet_gateway.endpoint import Request
from toolfleet_gateway.exchange import OUTCOMES, Exchange
from toolfleet_gateway.laggards import Laggards
from toolfleet_gateway.limits import MAX_CALLS, Admission
from toolfleet_gateway.memory import Sweeper
from toolfleet_gateway.relay import Relay
from toolfleet_gateway.replicas import PROOF_PATH, Replicas
from toolfleet_gateway.sessions import Session, Sessions
from toolfleet_gateway.subscriptions import Subscriptions
from toolfleet_gateway.supervisor import Supervisor
from toolfleet_gateway.watchers import Watchers
from toolfleet_gateway.wire import spawn
from toolfleet_runtime import audit, mcp, tracing
from toolfleet_runtime.asgi import Headers, HttpError, Receive, Scope, Send, respond
from toolfleet_runtime.callers import Refused
from toolfleet_runtime.mcp import RpcError
from toolfleet_runtime.service import Service

PATHS = ("/mcp", "/mcp/", "/sse")
MAX_LOCK = 512 * 1024


class Gateway(Service[GatewayConfig]):
    def __init__(self, config: GatewayConfig) -> None:
        super().__init__(config)
        tracing.configure(f"{config.name}-gateway")
        self._watchers = Watchers()
        self.replicas = Replicas(config.host)
        self.sessions = Sessions(self.replicas, self._session_ended)
        self.admission = Admission(MAX_CALLS, "calls")
        self.sweeper = Sweeper()
        self.relay = Relay(config, Supervisor(config, self._watchers, self.tell), Bridge(self.replicas))
        self.subscriptions = Subscriptions(self._watchers, self.relay)
        self.loop = asyncio.get_running_loop()
        self.laggards = Laggards(Exchange.attend)
        self.draining = asyncio.Event()
        self._replaced = asyncio.Event()
        metrics.IN_FLIGHT.set_function(lambda: self.load.now)
        metrics.READY.set_function(lambda: self.report.ready)
        metrics.PROCESSES.set_function(lambda: self.relay.supervisor.pool.size())
        metrics.BREAKERS.set_function(self.relay.breaker.open_circuits)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == PROOF_PATH:
            return await respond(send, 200, self.replicas.proof(scope["query_string"])[0], kind=b"text/plain")
        headers, name, request = dict(scope["headers"]), None, None
        extra: Headers = ()
        try:
            if scope["path"] not in PATHS:
                raise HttpError(404, "MCP is at /mcp.")
            caller = await self.doorkeeper.identify(headers)
            name = caller.name
            request = Request(self, caller, scope, headers, receive, send)
            return await request.serve()
        except HttpError as refusal:
            name = refusal.caller if isinstance(refusal, Refused) else name
            code = mcp.DENIED if isinstance(refusal, Refused) else mcp.INVALID_REQUEST
            error, extra = RpcError(code, refusal.message, status=refusal.status), refusal.headers
        except RpcError as refusal:
            error = refusal
        outcome, status = OUTCOMES.get(error.code, "bad_request"), error.status or mcp.STATUS.get(error.code, 200)
        metrics.observe("other", "", outcome, 0)
        with tracing.Span("refusal", headers.get(b"traceparent")) as span:
            span.fail(outcome)
            audit.record(f"HTTP {status}", name, None, outcome)
        return await respond(send, status, error.reply(request and request.id), extra)

    async def run(self) -> None:
        """A supervisor for each upstream in turn. A replaced one's calls may finish."""
        try:
            while True:
                supervisor = self.relay.supervisor
                self._replaced.clear()
                async with asyncio.TaskGroup() as group:
                    supervising = group.create_task(supervisor.run())
                    await self._replaced.wait()
                    supervising.cancel()
                self.relay.supervisor = Supervisor(self.config, self._watchers, self.tell)
                spawn(supervisor.retire(self.config.timeout))
        finally:
            await self.relay.supervisor.retire()
            await self.replicas.close()

    def reconfigure(self, config: GatewayConfig) -> None:
        old = self.config
        super().reconfigure(config)
        self.replicas.host = config.host
        if replaced := (old.upstream, old.isolation) != (config.upstream, config.isolation):
            self._replaced.set()
        else:
            self.relay.supervisor.pool.config = config
        if changed := replaced or not self.relay.policy.same_as(config):
            self.relay.adopt(config)
        spawn(self.subscriptions.review(self.doorkeeper, changed))

    def tell(self, report: Report) -> None:
        if report.ready and not self.report.ready:
            self.relay.breaker.failing.clear()  # ready means that a call would be answered
        super().tell(report)

    def drain(self) -> None:
        self.draining.set()
        spawn(self.subscriptions.drain())

    def catalog(self) -> Json | None:
        catalog = self.relay.supervisor.discovery.catalog()
        return None if catalog is None else {"catalog": catalog, "lock": _read_lock(self.config.lock_file)}

    def _session_ended(self, session: Session) -> None:
        if session.watcher:
            self.subscriptions.drop(session.watcher)
        self.relay.supervisor.pool.release(session)


def _read_lock(path: str | None) -> str | None:
    """Packages' own code has run where this file lies, so it may be a link to the gateway's key."""
    if path:
        with (
            contextlib.suppress(OSError, ValueError),
            open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file,
        ):
            found = os.fstat(file.fileno())
            if stat.S_ISREG(found.st_mode) and found.st_size <= MAX_LOCK:
                return file.read(MAX_LOCK).decode()
    return None
