"""The path of a request from a known client to the server and back."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec

from toolfleet_api.config import GatewayConfig, Json, Section
from toolfleet_api.text import one_line
from toolfleet_gateway import listings, metrics
from toolfleet_gateway.bridge import Bridge, paused_state
from toolfleet_gateway.cache import Cache
from toolfleet_gateway.calls import Call, lookalike
from toolfleet_gateway.limits import Breaker, Rates
from toolfleet_gateway.listings import KINDS, TOOLS
from toolfleet_gateway.messages import Fields, ServerError, field
from toolfleet_gateway.policy import Plan, Policy, may_do_anything, may_read
from toolfleet_gateway.supervisor import Supervisor
from toolfleet_gateway.wire import Stale
from toolfleet_gateway.worker import Worker
from toolfleet_runtime import mcp
from toolfleet_runtime.mcp import RpcError

T = TypeVar("T")
FAULTS = (mcp.LOST, mcp.TIMED_OUT, mcp.UNAVAILABLE)
_BY_TASK_ID = ("tasks/get", "tasks/result", "tasks/update", "tasks/cancel")
_TRUE = msgspec.Raw(b"true")


class Relay:
    def __init__(self, config: GatewayConfig, supervisor: Supervisor, bridge: Bridge) -> None:
        self.supervisor, self._bridge = supervisor, bridge
        self.breaker, self._rates = Breaker(), Rates()
        self.adopt(config)

    def adopt(self, config: GatewayConfig) -> None:
        self.policy, self._cache, self._timeout = Policy(config), Cache(), config.timeout

    def answer(self, call: Call) -> Awaitable[Fields]:
        self._authorize(call)
        if state := paused_state(call):
            return self._bridge.resume(call, state)
        if call.method == "tools/call":
            return self._call_tool(call)
        return self._attempt(call, self._list if call.method in KINDS else self._forward)

    def _authorize(self, call: Call) -> None:
        caller, method, name = call.client.caller, call.method, call.name or ""
        section: Section
        if method == "completion/complete":
            ref = call.params["ref"] = field(call.params, "ref")
            if not isinstance(ref, dict) or lookalike(ref, frozenset({"type", "name", "uri"})):
                raise RpcError(mcp.INVALID_PARAMS, "params.ref must name a prompt or a resource.")
            section = "prompts" if ref.get("type") == "ref/prompt" else "resources"
            name = str(ref.get("name" if section == "prompts" else "uri"))
        elif method in mcp.NAMED_BY:
            section = "tools" if method == "tools/call" else "prompts" if method == "prompts/get" else "resources"
        elif (
            method in KINDS
            or may_do_anything(caller)
            or (method in _BY_TASK_ID and self.supervisor.pool.config.isolation != "shared")
        ):
            return
        else:
            call.outcome = "denied"
            raise RpcError(mcp.METHOD_NOT_FOUND, "This method needs a grant of everything.")
        if not (may_read(caller, name) if section == "resources" else caller.allows(section, name)):
            raise refuse(call, section, name)

    async def _call_tool(self, call: Call) -> Fields:
        name = call.name or ""
        worker = self.supervisor.pool.workers.get(self.supervisor.pool.key(call.client))
        tools = worker and worker.tools
        if not tools or name not in tools.items:
            tools = await self._attempt(call, lambda worker, *_: worker.tools_with(name))
        plan = self.policy.plan(tools, name)
        if not plan:
            raise refuse(call, "tools", name)
        call.listed = True
        if faults := self._check(call, plan):
            call.outcome = "invalid_arguments"
            text = f"Invalid arguments for {name}. Correct them and call it again.\n" + "\n".join(faults)
            return {"content": [{"type": "text", "text": text}], "isError": True}
        rule, key = plan.rule, None
        if rule.cache and not call.params.keys() - {"name", "arguments", "_meta"}:
            owner = self.supervisor.pool.key(call.client).owner
            key = call.client.owner, owner, plan, hashlib.sha256(call.params.get("arguments", b"")).digest()
            if (cached := self._cache.get(key)) is not None:
                return cached
        if rule.calls_per_minute:
            self._rates.take((call.client.caller.name, name), rule.calls_per_minute)
        result = await self._attempt(call, self._forward, plan)
        if result.get("isError") == _TRUE:
            call.outcome = "tool_error"
        elif key and rule.cache and not call.asked and field(result, "resultType") in (None, "complete"):
            self._cache.put(key, result, rule.cache)
        return result

    def _check(self, call: Call, plan: Plan) -> list[str]:
        if plan.withheld:
            call.outcome = "withheld"
            message = f"The tool {call.name} is withheld until its change is approved: {plan.withheld}"
            raise RpcError(mcp.INVALID_PARAMS, message, mcp.UNSENT)
        if plan.header_schema and call.client.modern:
            for header, expected in mcp.mirrored(plan.header_schema, field(call.params, "arguments")):
                mcp.check_header(call.headers, header.encode(), expected)
        arguments, faults = plan.checker.check(call.params.get("arguments"))
        if arguments is not None:
            call.params["arguments"] = arguments
        return faults

    async def _attempt(
        self, call: Call, step: Callable[[Worker, Call, Plan | None], Awaitable[T]], plan: Plan | None = None
    ) -> T:
        """Repeats what the server never saw. Anything else is repeated only if the tool's policy says so."""
        circuit = call.client.caller.name, call.name if plan else None
        retries, stale, pause = (plan and plan.rule.retries) or 0, 2, 0.05
        while True:
            worker = None
            if self.breaker.failing:
                self.breaker.check(circuit)
            try:
                if not self.supervisor.discovery.about:
                    await self.supervisor.wait()
                pool = self.supervisor.pool
                worker = pool.workers.get(pool.key(call.client)) or await pool.worker(call.client)
                result = await step(worker, call, plan)
            except RpcError as error:
                if isinstance(error, Stale) and (stale := stale - 1) >= 0:
                    continue
                if isinstance(error, ServerError):
                    self.breaker.succeeded(circuit)
                if error.code not in FAULTS:
                    raise
                if worker and error.code == mcp.TIMED_OUT:
                    self.supervisor.suspect(worker)
                if (retries := retries - 1) < 0:
                    self.breaker.failed(circuit)
                    raise
                metrics.RETRIES.inc()
                await asyncio.sleep(pause := min(2 * pause, 2))
            else:
                if self.breaker.failing:
                    self.breaker.succeeded(circuit)
                return result

    def _forward(self, worker: Worker, call: Call, plan: Plan | None) -> Awaitable[Fields]:
        if plan:
            return self._bridge.request(worker.link, call, plan.timeout, plan.header_schema)
        return self._bridge.request(worker.link, call, self._timeout)

    async def _list(self, worker: Worker, call: Call, _: Plan | None) -> Fields:
        kind, caller = KINDS[call.method], call.client.caller
        if field(call.params, "cursor"):
            raise RpcError(mcp.INVALID_PARAMS, "The cursor is not valid: the first page holds the whole list.")
        if kind is not TOOLS and not worker.link.offers(kind.section):
            raise RpcError(mcp.METHOD_NOT_FOUND, f"The server has no {kind.section}.")
        listing = await (worker.list_tools() if kind is TOOLS else listings.read(worker.link, kind, self._timeout))
        everything = caller.allows(kind.section, "")
        items = {name: item for name, item in listing.items.items() if everything or caller.allows(kind.section, name)}
        if kind is TOOLS:
            plans = {name: self.policy.plan(listing, name) for name in items}
            items = {name: items[name] for name, plan in plans.items() if plan and not plan.withheld}
        if kind is TOOLS and worker.link.modern and not call.client.modern:
            return listing.rest | {kind.key: [_legacy_tool(item) for item in items.values()]}
        return listing.rest | {kind.key: list(items.values())}


def refuse(call: Call, section: Section, name: str) -> RpcError:
    """The same words for what is not granted and what is not there, so that neither gives the other away."""
    call.outcome = "denied"
    why = f"it does not exist, or is not granted to {call.client.caller.name}"
    return RpcError(mcp.INVALID_PARAMS, f"Unknown {section[:-1]} {one_line(name, 200)!r}: {why}.", mcp.UNSENT)


def _legacy_tool(item: msgspec.Raw) -> object:
    """A legacy client refuses the whole list if one tool's output is not an object."""
    tool: Json = msgspec.json.decode(item, type=dict[str, msgspec.Raw])
    if isinstance(schema := field(tool, "outputSchema"), dict) and schema.get("type") != "object":
        del tool["outputSchema"]
    return tool
