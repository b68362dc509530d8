"""An Agent's equipment, kept in step with its config, and the record of each run."""

import asyncio
import os
import time
from pathlib import Path

from toolfleet_agent import gateways, metrics
from toolfleet_agent.assembly import Misconfigured, assemble
from toolfleet_agent.database import Database, DatabaseError
from toolfleet_agent.finder import Finder
from toolfleet_agent.instructions import Instructions
from toolfleet_agent.loop import Run
from toolfleet_agent.memory import Memory
from toolfleet_agent.models import Models
from toolfleet_agent.peers import SETTLING, Peers
from toolfleet_agent.providers.base import ModelFailed
from toolfleet_agent.runs import Outcome, Request
from toolfleet_agent.toolbox import Toolbox
from toolfleet_agent.tools import Origin
from toolfleet_agent.turns import Turn
from toolfleet_api.config import AgentConfig, MemoryConfig
from toolfleet_runtime import audit, tokens, tracing
from toolfleet_runtime.asgi import HttpError

DATABASE_FILE = "conversations.db"


class Agent:
    def __init__(self, config: AgentConfig) -> None:
        self.config = config
        self.peers, self.models, self.finder = Peers(), Models(), Finder()
        self.instructions = Instructions(self.peers)
        self.toolbox = Toolbox([])
        self.memory: Memory | None = None

    def configure(self, config: AgentConfig) -> None:
        """Raises `Misconfigured`, and then leaves no tools: runs under way must not keep what was revoked."""
        self.config, self.toolbox = config, Toolbox([])
        name = f"{config.namespace}/{config.name}"
        signer = tokens.Signer(f"agent:{name}", config.signing_key) if config.signing_key else None
        self.peers.configure(signer.authorization if signer else lambda _: None, config.host.fleet_ca, SETTLING)
        try:
            self.models.configure(config)
        except Exception as error:
            raise Misconfigured("BadModel", f"The model's client cannot be set up: {error}") from None
        self.memory = self._memory(name, config.memory) if config.memory else None
        self.toolbox = assemble(config, self.peers)
        metrics.TOOLS.set(len(self.toolbox.tools))
        self.finder.follow(self.toolbox, needed=len(self.toolbox.tools) > config.search_threshold)

    def _memory(self, name: str, config: MemoryConfig) -> Memory:
        place: Path | str
        if config.postgres_url_env:
            place = os.environ.get(config.postgres_url_env, "").strip()
        else:
            place = Path(self.config.host.state_dir, DATABASE_FILE) if self.config.host.state_dir else ""
        if not place:
            raise Misconfigured(DatabaseError.reason, "This pod has no volume or URL for spec.memory yet.")
        if self.memory is None or self.memory.database.place != place:
            return Memory(Database(place), name, config.retention)
        self.memory.retention = config.retention
        return self.memory

    def stored(self) -> Memory:
        if self.memory is None:
            raise HttpError(400, "This Agent keeps no conversations. Send the whole history, or set its spec.memory.")
        return self.memory

    async def run(self, request: Request) -> Outcome:
        """Raises `HttpError`."""
        started, stop, answer = time.monotonic(), "error", ""
        with tracing.Span(f"invoke_agent {self.config.name}", kind="INTERNAL") as span:
            try:
                outcome = await self._run(request)
                stop, answer = outcome.stop, outcome.text
                return outcome
            except HttpError as error:
                stop = "bad_request" if error.status < 500 else stop
                raise
            except ModelFailed as error:
                raise HttpError(502, str(error)) from None
            except DatabaseError as error:
                raise HttpError(503, str(error)) from None
            except asyncio.CancelledError:
                stop = "cancelled"
                raise
            finally:
                span.set("toolfleet.stop", stop)
                seconds, asker = time.monotonic() - started, request.asker
                metrics.RUNS.labels(stop).inc()
                metrics.RUN_SECONDS.observe(seconds)
                question = request.messages[-1].words() if request.messages else None
                payloads = (question, answer) if self.config.audit_payloads else None
                audit.record("run", asker.caller, self.config.name, stop, seconds, user=asker.key, payloads=payloads)

    async def _run(self, request: Request) -> Outcome:
        turn = Turn(request, self.config.limits, self.stored)
        try:
            await turn.begin()
            return await Run(self, turn).finish()
        finally:
            await turn.end()
            if turn.conversation.id is None:  # nothing can come back to its sessions
                await gateways.end_sessions(self.peers, Origin(request.asker.key, turn.conversation.state.sessions))

    async def close(self) -> None:
        self.finder.follow(Toolbox([]), needed=False)  # which ends any embedding
        await asyncio.gather(self.peers.close(), self.models.close())
        if self.memory:
            await self.memory.database.close()
