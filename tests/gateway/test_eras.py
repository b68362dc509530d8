"""Any client in front of any server."""

import asyncio

import pytest

from tests.gateway.harness import EVERY_CAPABILITY, refusal
from tests.support import eventually
from toolfleet_runtime import mcp

SERVERS = [
    ("stdio", "legacy"),
    ("stdio", "modern"),
    ("stdio", "both"),
    ("http", "legacy"),
    ("http", "modern"),
    ("sse", "legacy"),
]


async def check_requests(client):
    assert {"echo", "loop_pages"} <= set(await client.names())
    assert await client.names("prompts/list") == await client.names("resources/templates/list") == ["public", "private"]
    result = await client.result("echo", text="héllo\n世界")
    assert result["content"][0]["text"] == "héllo\n世界"
    assert ("resultType" in result) == client.modern
    assert (await client.request("resources/read", uri="zoo://public/notes"))["contents"][0]["blob"] == "AAEC/w=="
    assert (await client.request("prompts/get", name="public"))["messages"]
    completed = await client.request("completion/complete", ref={"type": "ref/prompt", "name": "public"}, argument={})
    assert completed["completion"]["values"] == ["notes"]
    assert (await client.request("zoo/custom", value=[1]))["got"] == [1]
    error = await refusal(client.call("fail", code=-1))
    assert (error.code, error.data) == (-1, {"detail": 1})
    if client.modern:
        assert (await refusal(client.request("resources/read", uri="zoo://missing"))).code == mcp.INVALID_PARAMS


async def check_progress_and_logs(client):
    await client.call("slow", {"progressToken": "mine"}, seconds=0, steps=2)
    assert [(told["progressToken"], told["progress"]) for told in client.told("progress")] == [("mine", 0), ("mine", 1)]
    if not client.modern:
        await client.request("logging/setLevel", level="error")
    await client.call("log", {mcp.LOG_LEVEL_KEY: "error"} if client.modern else None, message="hello")
    assert client.told("message") == [{"level": "error", "data": "hello"}]


async def check_questions(client):
    for kind in EVERY_CAPABILITY:
        answer = await client.call("ask", kind=kind, label="mine")
        assert (answer["label"], answer["method"].split("/")[0]) == ("mine", kind)


async def check_subscriptions(client):
    watching = await client.watch("zoo://public/notes")
    await client.call("touch", uri="zoo://private/notes")
    await client.call("touch", uri="zoo://public/notes")
    await client.call("define", name="fresh")
    await eventually(lambda: client.told("tools/list_changed") and client.told("resources/updated"))
    assert [told["uri"] for told in client.told("resources/updated")] == ["zoo://public/notes"]
    assert await client.call("fresh") == "fresh"
    watching.cancel()


async def check_cancellation(client):
    async def cancellations():
        return (await client.call("state"))["notices"].count("notifications/cancelled")

    before, client.heard = await cancellations(), []
    call = asyncio.create_task(client.result("slow", {"progressToken": 1}, seconds=60))
    await eventually(lambda: client.told("progress"))
    if client.modern:
        call.cancel()
    else:
        await client.notify("notifications/cancelled", requestId=next(client.ids) - 1)
        assert await call is None

    async def told():
        return await cancellations() > before

    await eventually(told)


@pytest.mark.parametrize(("transport", "server_era"), SERVERS)
@pytest.mark.parametrize("era", ["legacy", "modern"])
async def test_every_feature_crosses(start, transport, server_era, era):
    gateway = await start("--era", server_era, "--page", "3", transport=transport)
    client = await gateway.client(era, capabilities=EVERY_CAPABILITY)
    for check in (check_requests, check_progress_and_logs, check_questions, check_cancellation, check_subscriptions):
        await check(client)
    assert (await client.call("state"))["modern"] == ((era if server_era == "both" else server_era) == "modern")


async def test_each_legacy_version_is_spoken_before_the_oldest_server(start):
    gateway = await start("--era", "legacy", "--version", "2024-11-05")
    for version in mcp.LEGACY:
        client = await gateway.client(version)
        assert (client.about["protocolVersion"], client.about["serverInfo"]["name"]) == (version, "zoo")
        assert await client.call("echo", text=version) == version
    assert (await gateway.client("1999-01-01")).about["protocolVersion"] == mcp.LEGACY[0]


@pytest.mark.parametrize("server_era", ["legacy", "modern"])
async def test_a_question_that_the_client_cannot_take_is_a_clear_error(start, server_era):
    gateway = await start("--era", server_era)
    for client in [await gateway.client("legacy"), await gateway.client("legacy", capabilities={"roots": {}})]:
        assert "capabilit" in str(error := await refusal(client.call("ask", kind="sampling"))) or error.data
    client = await gateway.client("legacy", capabilities=EVERY_CAPABILITY)
    client.headers["accept"] = "application/json"
    assert "event stream" in str(await refusal(client.call("ask", kind="sampling")))


async def test_a_paused_call_resumes_once_and_for_its_owner_alone(start):
    gateway = await start("--era", "legacy")
    ann, bob = [await gateway.client(user=user, capabilities=EVERY_CAPABILITY) for user in ("ann", "bob")]
    call = {"name": "ask", "arguments": {"kind": "elicitation"}}
    paused = await ann.once("tools/call", **call)
    call |= {
        "requestState": paused["requestState"],
        "inputResponses": {key: {"ok": 1} for key in paused["inputRequests"]},
    }
    assert (await refusal(bob.once("tools/call", **call))).code == mcp.INVALID_PARAMS
    assert (await ann.once("tools/call", **call))["content"][0]["text"] == '{"ok": 1}'
    assert (await refusal(ann.once("tools/call", **call))).code == mcp.INVALID_PARAMS


async def test_a_client_of_the_old_sse_transport_is_served(start):
    gateway = await start()
    client = await gateway.client()
    async with gateway.http.get(f"{gateway.url}/sse", headers={"accept": "text/event-stream"}) as stream:
        opening = await stream.content.readuntil(b"\n\n")
        client.url, answers = gateway.url + opening.decode().split()[-1], client.messages(stream)
        hello = {"protocolVersion": "2024-11-05", "capabilities": {"roots": {}}}
        assert (await client.post({"id": 1, "method": "initialize", "params": hello})).status == 202
        assert (await anext(answers))["result"]["protocolVersion"] == "2024-11-05"
        await client.post({"id": 2, "method": "tools/call", "params": {"name": "ask", "arguments": {"kind": "roots"}}})
        await client.post({"id": (await anext(answers))["id"], "result": {"roots": []}})
        assert (await anext(answers))["result"]["content"][0]["text"] == '{"roots": []}'


async def test_a_batch_is_answered_member_by_member(start):
    client = await (await start()).client("2025-03-26")
    batch = b'[{"jsonrpc":"2.0","id":1,"method":"ping"},{"jsonrpc":"2.0","method":"notifications/x"},7,'
    batch += b'{"jsonrpc":"2.0","id":"b","method":"tools/call","params":{"name":"echo","arguments":{"text":"x"}}}]'
    answers = await (await client.post(batch)).json()
    assert [(answer["id"], "result" in answer) for answer in answers] == [(1, True), (None, False), ("b", True)]


async def test_headers_that_mirror_arguments_are_checked_and_passed_on(start):
    client = await (await start(transport="http")).client()
    schema = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    await client.call("define", name="regional", schema=schema)
    call = {"name": "regional", "arguments": {"region": "süd"}}
    headers = mcp.routing_headers("tools/call", "regional", schema, call["arguments"])
    assert headers["mcp-param-region"] in (await client.once("tools/call", headers, **call))["headers"].values()
    for wrong in ({}, {"mcp-param-region": "north"}, headers | {"mcp-name": "echo"}):
        error = await refusal(client.once("tools/call", wrong, **call))
        assert (error.status, error.code) == (400, mcp.HEADER_MISMATCH)
