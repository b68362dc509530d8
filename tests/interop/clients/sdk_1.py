import asyncio
import sys

from mcp import ClientSession, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamablehttp_client


async def elicit(*_):
    return types.ElicitResult(action="accept", content={"username": "ann"})


async def visit(transport):
    steps = []

    async def progress(done, *_):
        steps.append(done)

    async with transport as (reader, writer, *_), ClientSession(reader, writer, elicitation_callback=elicit) as client:
        await client.initialize()
        assert "test_simple_text" in [tool.name for tool in (await client.list_tools()).tools]
        await client.call_tool("test_tool_with_progress", {}, progress_callback=progress)
        assert steps == [0, 50, 100]
        assert (await client.read_resource("test://static-binary")).contents[0].blob
        assert (await client.get_prompt("test_simple_prompt")).messages
        print((await client.call_tool("test_elicitation", {"message": "Who?"})).content[0].text)


asyncio.run(visit(streamablehttp_client(sys.argv[1])))
asyncio.run(visit(sse_client(sys.argv[1].replace("/mcp", "/sse"))))
