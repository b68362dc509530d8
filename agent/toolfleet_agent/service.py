"""The agent process: who may call, whether it is ready, and which API a request is for."""

import asyncio
import contextlib
import logging

from toolfleet_agent import chat_api, mcp_api, memory, metrics
from toolfleet_agent.agent import Agent
from toolfleet_agent.assembly import Misconfigured
from toolfleet_agent.database import DatabaseError
from toolfleet_agent.exchange import Exchange
from toolfleet_api.config import AgentConfig, Problem, Report
from toolfleet_runtime import audit, tracing
from toolfleet_runtime.asgi import HttpError, Receive, Scope, Send
from toolfleet_runtime.callers import Refused
from toolfleet_runtime.service import Service

log = logging.getLogger(__name__)
MAX_RUNS = 1000


class AgentService(Service[AgentConfig]):
    def __init__(self, config: AgentConfig) -> None:
        super().__init__(config)
        tracing.configure(f"{config.name}-agent")
        metrics.IN_FLIGHT.set_function(lambda: self.load.now)
        self.agent = Agent(config)
        self._misconfigured: Problem | None = None
        self._reconfigured = asyncio.Event()
        self.reconfigure(config)

    def reconfigure(self, config: AgentConfig) -> None:
        super().reconfigure(config)
        try:
            self.agent.configure(config)
            self._misconfigured = None
        except Misconfigured as error:
            self._misconfigured = error.problem
        if self._misconfigured or not self.agent.memory:
            self._conclude(self._misconfigured)
        self._reconfigured.set()

    async def run(self) -> None:
        try:
            while True:
                self._reconfigured.clear()
                trouble = await self._upkeep()
                self._conclude(self._misconfigured or trouble)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(memory.UPKEEP):
                        await self._reconfigured.wait()
        finally:
            await self.agent.close()

    async def _upkeep(self) -> Problem | None:
        try:
            if self.agent.memory:
                await self.agent.memory.upkeep()
        except DatabaseError as error:
            return Problem(reason=error.reason, message=str(error))
        return None

    def _conclude(self, problem: Problem | None) -> None:
        if problem and problem != self.report.problem:
            log.error("%s", problem.message)
        self.tell(Report(ready=problem is None, problem=problem))

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        api = mcp_api if exchange.path.rstrip("/") == "/mcp" else chat_api
        with tracing.Span("mcp" if api is mcp_api else "chat completions", exchange.headers.get(b"traceparent")):
            try:
                exchange.caller = (await self.doorkeeper.identify(exchange.headers)).name
                if self._misconfigured:
                    raise HttpError(503, self._misconfigured.message)
                if self.load.now >= MAX_RUNS:
                    raise HttpError(429, f"This pod has {MAX_RUNS} runs under way.", [(b"retry-after", b"1")])
                with self.load:
                    await api.handle(self.agent, exchange)
            except HttpError as error:
                if not exchange.ran:
                    self._record_refusal(exchange, error)
                await api.refuse(exchange, error)
            except DatabaseError as error:
                await api.refuse(exchange, HttpError(503, str(error)))
            except Exception:
                log.exception("A request failed unexpectedly")
                await api.refuse(exchange, HttpError(500, "The Agent failed unexpectedly; its log says why."))

    def _record_refusal(self, exchange: Exchange, error: HttpError) -> None:
        metrics.REFUSALS.labels(error.status).inc()
        caller = error.caller if isinstance(error, Refused) else exchange.caller
        outcome = {401: "denied", 403: "denied", 429: "busy", 503: "unavailable"}.get(error.status, "bad_request")
        audit.record("run", caller, self.config.name, outcome)
