import asyncio
import sys

from mcp import Client, types


async def elicit(*_):
    return types.ElicitResult(action="accept", content={"username": "ann"})


async def visit(mode):
    steps = []

    async def progress(done, *_):
        steps.append(done)

    async with Client(sys.argv[1], mode=mode, elicitation_callback=elicit) as client:
        assert (client.protocol_version == "2026-07-28") == (mode == "auto")
        assert "test_simple_text" in [tool.name for tool in (await client.list_tools()).tools]
        await client.call_tool("test_tool_with_progress", {}, progress_callback=progress)
        assert steps == [0, 50, 100]
        assert (await client.read_resource("test://static-binary")).contents[0].blob
        assert (await client.get_prompt("test_simple_prompt")).messages
        print((await client.call_tool("test_elicitation", {"message": "Who?"})).content[0].text)


for mode in ("auto", "legacy"):
    asyncio.run(visit(mode))
