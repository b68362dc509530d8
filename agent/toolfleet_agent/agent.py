"""An Agent's equipment, kept in step with its config, and the conversation around each run."""

import asyncio
import contextlib
import os
import secrets
import time
from pathlib import Path

from toolfleet_agent import gateways, messages, metrics, toolbox
from toolfleet_agent.conversation import Conversation
from toolfleet_agent.database import Database, DatabaseError
from toolfleet_agent.dispatch import REFUSED
from toolfleet_agent.finder import Finder
from toolfleet_agent.instructions import Instructions
from toolfleet_agent.loop import Run
from toolfleet_agent.memory import Lease, Memory
from toolfleet_agent.models import Models
from toolfleet_agent.peers import SETTLING, Peers
from toolfleet_agent.providers.base import ModelFailed
from toolfleet_agent.runs import Outcome, Request
from toolfleet_agent.toolbox import Misconfigured, Toolbox
from toolfleet_agent.tools import Origin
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
        self.toolbox = toolbox.of_agent(config, self.peers)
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
        owner, limits = request.asker.key, self.config.limits
        conversation = Conversation()
        held: tuple[Memory, Lease] | None = None

        async def hold(conversation_id: str) -> Memory:
            nonlocal held
            memory = self.stored()
            held = memory, memory.lease(owner, conversation_id)
            await memory.acquire(held[1], limits.timeout)
            return memory

        async def save() -> None:
            if conversation.state.waiting and not held:  # a pause must outlive this process
                conversation.id = secrets.token_hex(16)
                await hold(conversation.id)
            if held:
                state = conversation.state
                state.functions, state.parameters = (
                    (request.functions, request.parameters) if state.waiting else ({}, {})
                )
                await held[0].save(held[1], conversation)

        try:
            if request.conversation:
                memory = await hold(request.conversation)
                conversation = await memory.load(owner, request.conversation, 3 * limits.context_characters)
            _continue(conversation, request)
            outcome = await Run(self, request, conversation, save).finish()
            outcome.conversation = conversation.id
            return outcome
        finally:
            if held:
                with contextlib.suppress(DatabaseError):  # the lease then runs out by itself
                    await held[0].release(held[1])
            elif conversation.state.sessions:
                await gateways.end_sessions(self.peers, Origin(owner, conversation.state.sessions))

    async def close(self) -> None:
        self.finder.follow(Toolbox([]), needed=False)  # which ends any embedding
        await asyncio.gather(self.peers.close(), self.models.close())
        if self.memory:
            await self.memory.database.close()


def _continue(conversation: Conversation, request: Request) -> None:
    """Adds the request to the conversation. Only a stored pause leaves calls open: history itself never runs."""
    state = conversation.state
    state.system = request.system or state.system
    waiting = {approval.id for approval in state.approvals()}
    if request.decisions:
        if request.decisions.keys() - waiting:
            raise HttpError(409, "An approval id is unknown in this conversation, has expired, or was used before.")
        if request.messages or waiting - request.decisions.keys():
            raise HttpError(400, f"Send no messages, and a decision for each of: {', '.join(sorted(waiting))}.")
        request.functions = state.functions | request.functions
        request.parameters = {k: v for k, v in state.parameters.items() if k != "tool_choice"} | request.parameters
        paused = max(index for index, message in enumerate(conversation.history) if message.calls)
        conversation.history[:paused] = messages.paired(conversation.history[:paused])
        return
    if not request.messages:
        raise HttpError(400, "The request has no messages, and no approvals.")
    conversation.add(*(messages.result_of(call.call_id, REFUSED, True) for call in state.waiting), *request.messages)
    state.waiting = []
    missing = messages.unanswered(conversation.history) if request.messages[-1].role == "tool" else []
    conversation.history = messages.paired(conversation.history)
    kept = set(map(id, conversation.history))
    if stray := next((message for message in request.messages if id(message) not in kept), None):
        raise HttpError(400, f"The tool message for {stray.call_id[:100]!r} answers no call that comes just before it.")
    if missing:
        raise HttpError(400, f"The call {missing[0].id[:100]!r} has no tool message; send all results together.")
    if not any(message.role == "user" for message in conversation.history):
        raise HttpError(400, "The conversation has no user message.")
