import asyncio
import json
import os

import pytest
from mcp import Client, StdioServerParameters

from tests.cli.harness import COMMAND, server, started, write
from tests.support import eventually, wait_until


def send(process, method, params, request_id=None):
    message = {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": request_id} if request_id else {})
    print(json.dumps(message), file=process.stdin, flush=True)


def request(process, method, **params):
    send(process, method, params, 1)
    return json.loads(process.stdout.readline())


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
async def test_the_official_client_lists_calls_and_hears_of_changes(fleet, mode):
    async def heard(message):
        notices.append(message)

    async def names():
        return [tool.name for tool in (await client.list_tools()).tools]

    notices = []
    write(fleet, server("one", "echo"))
    bridge = StdioServerParameters(command=COMMAND[0], args=["connect", "-f", str(fleet)], env=dict(os.environ))
    async with Client(bridge, mode=mode, message_handler=heard) as client:
        assert await names() == ["one__echo"]
        results = await asyncio.gather(*(client.call_tool("one__echo", {"text": str(n)}) for n in range(20)))
        assert [result.content[0].text for result in results] == [str(n) for n in range(20)]
        if mode == "legacy":
            write(fleet, server("two", "echo"))
            await eventually(lambda: notices, 60)
        else:
            async with client.listen(tools_list_changed=True) as changes:
                write(fleet, server("two", "echo"))
                await anext(changes)
        assert await names() == ["two__echo"]


def test_progress_cancellation_and_bad_lines(fleet):
    def state():
        return json.loads(request(process, "tools/call", name="zoo__state")["result"]["content"][0]["text"])

    with started("connect", "-f", write(fleet, server("zoo"))) as process:
        print("{not json", file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["error"]["code"] == -32700
        assert request(process, "tools/call", name="zoo__none")["error"]["code"] == -32602
        assert request(process, "tools/call")["error"]["code"] == -32602
        slow = {"name": "zoo__slow", "arguments": {"seconds": 60}, "_meta": {"progressToken": "p"}}
        send(process, "tools/call", slow, "slow")
        assert json.loads(process.stdout.readline())["params"]["progressToken"] == "p"
        send(process, "notifications/cancelled", {"requestId": "slow"})
        wait_until(lambda: "notifications/cancelled" in state()["notices"])
        process.stdin.close()
        assert (process.wait(), process.stdout.read()) == (0, "")


def test_search_stands_in_for_the_whole_list(fleet, tmp_path):
    # With no model to be had, the ranking goes by words alone.
    env = os.environ | {"TOOLFLEET_SEARCH_MODEL": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    with started("connect", "--search", "-f", write(fleet, server("zoo")), env=env) as process:
        listed = request(process, "tools/list")["result"]["tools"]
        assert [tool["name"] for tool in listed] == ["search_tools", "call_tool"]
        found = request(process, "tools/call", name="search_tools", arguments={"query": "parameters and headers"})
        assert json.loads(found["result"]["content"][0]["text"])[0]["name"] == "zoo__mirror"
        inner = {"name": "zoo__echo", "arguments": {"text": "hi"}}
        assert request(process, "tools/call", name="call_tool", arguments=inner)["result"]["content"][0]["text"] == "hi"
