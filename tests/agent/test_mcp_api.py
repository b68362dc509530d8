import asyncio
import contextlib
import json

import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from tests.agent.harness import LONG, TOKEN, call, shop_tools
from tests.support import eventually
from toolfleet_api.config import MemoryConfig

pytestmark = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture
def agent(start, gateway):
    tools = shop_tools(gateway.url, approval=("send_email",))
    return start(servers=(tools,), memory=MemoryConfig(retention=60), description="Knows the stock.")


@contextlib.asynccontextmanager
async def connected(agent, mode, **options):
    async with (
        httpx2.AsyncClient(headers={"authorization": f"Bearer {TOKEN}"}, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(f"{agent.url}/mcp", http_client=http), mode=mode, **options) as client,
    ):
        assert (client.protocol_version == "2026-07-28") == (mode == "auto")
        yield client


def asking(*steps, **more):
    return {"message": json.dumps(steps), **more}


async def test_the_agent_is_a_tool_that_reports_progress_and_remembers(agent, mode):
    progress = []

    async def note(done, total, message):
        progress.append(message)

    async with connected(agent, mode) as client:
        (tool,) = (await client.list_tools()).tools
        assert (tool.name, tool.description) == ("ask", "Knows the stock.")
        result = await client.call_tool(
            "ask", asking(call("stock", item="A"), conversation="c"), progress_callback=note
        )
        await eventually(lambda: len(progress) >= 2)
        assert (result.content[0].text, result.is_error, progress) == ("50", False, ["call stock", "result stock"])
        assert "stock" in (await client.call_tool("ask", asking({"say": "{users}"}, conversation="c"))).content[0].text
        for arguments in ({}, asking({"fail": 500})):
            assert (await client.call_tool("ask", arguments)).is_error


async def test_approval_is_asked_of_the_clients_user(agent, mode, outbox):
    async def decide(_, question):
        if "ann" in question.message.split('"to":')[1]:
            return types.ElicitResult(action="accept", content={"approve": True})
        return types.ElicitResult(action="decline")

    async with connected(agent, mode, elicitation_callback=decide) as client:
        result = await client.call_tool("ask", asking(outbox.mail("bob"), outbox.mail("ann")))
    assert "refused" in result.content[0].text and outbox.sent() == ["ann"]


async def test_a_cancelled_call_ends_the_run(start, mode, outbox):
    agent = start()
    async with connected(agent, mode) as client:
        calling = asyncio.create_task(client.call_tool("ask", asking(outbox.mail("x", seconds=LONG))))
        await eventually(outbox.sent)
        calling.cancel()
        await eventually(lambda: agent.service.load.now == 0)
        assert (await client.list_tools()).tools  # the SDK's client also fails if it closes as a reply arrives


async def test_arguments_cannot_approve(agent, mode, outbox):
    async with connected(agent, mode) as client:
        result = await client.call_tool("ask", asking(outbox.mail("x")))
        pause = json.loads(result.content[0].text.partition("completions: ")[2])
        decisions = {pause["approvals"][0]["id"]: True}
        await client.call_tool("ask", {"message": "Yes", "conversation": pause["conversation"], "approvals": decisions})
    assert result.is_error and not outbox.sent()
