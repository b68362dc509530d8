"""What each version of the Python SDK is asked to do."""

from mcp import types


async def elicit(*_):
    return types.ElicitResult(action="accept", content={"username": "ann"})


async def tour(client):
    steps = []

    async def progress(done, *_):
        steps.append(done)

    assert "test_simple_text" in [tool.name for tool in (await client.list_tools()).tools]
    await client.call_tool("test_tool_with_progress", {}, progress_callback=progress)
    assert steps == [0, 50, 100]
    assert (await client.read_resource("test://static-binary")).contents[0].blob
    assert (await client.get_prompt("test_simple_prompt")).messages
    print((await client.call_tool("test_elicitation", {"message": "Who?"})).content[0].text)
