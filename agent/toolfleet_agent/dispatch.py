"""Settles one call of a run: makes it, holds it for approval, or acts on the decision. Each is shown and recorded."""

import secrets
import time
from typing import Protocol

from toolfleet_agent import metrics
from toolfleet_agent.conversation import Conversation, Waiting
from toolfleet_agent.finder import Finder
from toolfleet_agent.messages import REFUSED, Call, Message, cut, result_of
from toolfleet_agent.offer import Offer
from toolfleet_agent.runs import Request
from toolfleet_agent.toolbox import SEARCH, Toolbox, observed
from toolfleet_agent.tools import Approval, Origin, Paused, Result, Tool
from toolfleet_api.config import AgentConfig, Json
from toolfleet_runtime import audit, tracing


class Setting(Protocol):
    config: AgentConfig
    toolbox: Toolbox
    finder: Finder


class Dispatch:
    def __init__(self, agent: Setting, request: Request, conversation: Conversation) -> None:
        self._agent, self._request = agent, request
        self._origin = Origin(request.asker.key, conversation.state.sessions)
        self.offer = Offer(agent.finder, conversation, request.functions)

    async def settle(self, call: Call, decided: Waiting | None) -> Message | Waiting:
        toolbox, parsed = self._agent.toolbox, call.parsed()
        tool = self.offer.search if call.name == SEARCH else toolbox.tools.get(call.name)
        if tool and tool.guarded and parsed is not None and not decided:
            return self._hold(call, tool, parsed)
        server, name = (tool.server, tool.name) if tool else ("", call.name)
        about, arguments = {"id": call.id, "server": server, "tool": name}, call.arguments if parsed is None else parsed
        await self.step({"type": "call", **about, "arguments": arguments})
        started, outcome, said = time.monotonic(), "cancelled", ""
        with tracing.Span(f"execute_tool {name if tool else 'unknown'}", kind="CLIENT") as span:
            try:
                if decided:
                    result = await self._go_on(decided, call, toolbox)
                elif tool and call.name == SEARCH:
                    result = await observed(tool.run(parsed or {}, self._origin))
                else:
                    result = await toolbox.call(call.name, arguments, origin=self._origin)
                outcome, said = "error" if result.error else "ok", result.text
            except Paused as pause:
                outcome, approvals, there = "paused", pause.approvals, pause.conversation
                return Waiting(call_id=call.id, server=server, tool=name, approvals=approvals, conversation=there)
            finally:
                seconds = time.monotonic() - started
                self._record(tool, call, outcome, seconds, said)
            if result.error:
                span.fail("tool_error")
        if tool:
            self.offer.remember([call.name])
        if result.note:
            await self.note(result.note)
        text = cut(result.text, self._agent.config.limits.result_characters)
        await self.step({"type": "result", **about, "text": text, "error": result.error, "seconds": round(seconds, 4)})
        return result_of(call.id, text, result.error)

    def _hold(self, call: Call, tool: Tool, arguments: Json) -> Waiting:
        config = self._agent.config
        approval = Approval(
            id=secrets.token_hex(12),
            agent=f"{config.namespace}/{config.name}",
            server=tool.server,
            tool=tool.name,
            arguments=arguments,
        )
        self._record_approval(approval, "asked")
        return Waiting(call_id=call.id, server=tool.server, tool=tool.name, approvals=[approval])

    async def _go_on(self, waiting: Waiting, call: Call, toolbox: Toolbox) -> Result:
        decisions = {approval.id: self._request.decisions[approval.id] for approval in waiting.approvals}
        for approval in waiting.approvals:
            self._record_approval(approval, "approved" if decisions[approval.id] else "refused")
        tool = toolbox.tools.get(call.name)
        if tool is None or (tool.server, tool.name) != (waiting.server, waiting.tool):
            return Result("The tool was removed while the call waited, so it did not run.", error=True)
        if waiting.conversation and tool.resume:
            return await observed(tool.resume(waiting.conversation, decisions, self._origin))
        if not all(decisions.values()):
            return Result(REFUSED, error=True)
        return await toolbox.call(call.name, waiting.approvals[0].arguments, approved=True, origin=self._origin)

    async def step(self, step: Json) -> None:
        if self._request.on_step:
            await self._request.on_step(step)

    async def note(self, text: str) -> None:
        await self.step({"type": "note", "text": text})

    def _record(self, tool: Tool | None, call: Call, outcome: str, seconds: float, text: str) -> None:
        server, name = (tool.server, tool.name) if tool else ("", "")
        metrics.TOOL_CALLS.labels(server, name, outcome).inc()
        metrics.TOOL_SECONDS.labels(server).observe(seconds)
        self._audit("tools/call", server, name or call.name, outcome, seconds, (call.arguments.encode(), text))

    def _record_approval(self, approval: Approval, outcome: str) -> None:
        metrics.APPROVALS.labels(outcome).inc()
        self._audit("approval", approval.server, approval.tool, outcome, 0, (approval.arguments, None))

    def _audit(
        self, what: str, server: str, tool: str, outcome: str, seconds: float, payloads: tuple[object, object]
    ) -> None:
        shown = payloads if self._agent.config.audit_payloads else None
        path = f"{server}/{tool}" if server else tool
        audit.record(what, self._request.asker.caller, path, outcome, seconds, user=self._origin.user, payloads=shown)
