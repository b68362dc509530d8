"""Asks an MCP client's user for approval."""

import asyncio

from toolfleet_agent.exchange import Exchange
from toolfleet_agent.memory import Memory
from toolfleet_agent.messages import to_json
from toolfleet_agent.tools import Approval
from toolfleet_api.config import Json
from toolfleet_api.text import inert

DECISION_WAIT = 900  # seconds for which an older client's request stays open while its user decides


async def ask(memory: Memory, exchange: Exchange, approvals: list[Approval]) -> dict[str, bool]:
    """Asks a client from before 2026-07-28, whose answers come as requests of their own. Empty if it gives none."""
    owner, decisions = exchange.asker().key, {}
    try:
        async with asyncio.timeout(DECISION_WAIT):
            for approval in approvals:
                await memory.ask(owner, approval.id)
                await exchange.event({"jsonrpc": "2.0", "id": approval.id, **question(approval)})
                decisions[approval.id] = await memory.answered(owner, approval.id)
    except TimeoutError:
        return {}
    return decisions


def question(approval: Approval) -> Json:
    tool = f"{approval.server}/{approval.tool}".lstrip("/")
    message = inert(f"{approval.agent} wants to call {tool} with {to_json(approval.arguments)}")
    field = {"type": "boolean", "title": "Approve this call"}
    schema = {"type": "object", "properties": {"approve": field}, "required": ["approve"]}
    return {"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}}


def approves(response: object) -> bool:
    match response:
        case {"action": "accept", "content": {"approve": True}}:
            return True
    return False


def possible(capabilities: Json) -> bool:
    modes = capabilities.get("elicitation")
    return isinstance(modes, dict) and (not modes or "form" in modes)
