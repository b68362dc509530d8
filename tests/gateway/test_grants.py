"""A caller sees and uses what it is granted, and the server learns nothing of its token."""

import asyncio
import json

import pytest

from tests.gateway.harness import access, refusal
from tests.support import eventually
from toolfleet_api.config import EVERYTHING, Grant
from toolfleet_runtime import mcp

SOME = Grant(tools=("echo", "touch", "slow"), resources=("zoo://public/*",), prompts=("public",))


@pytest.mark.parametrize("era", ["legacy", "modern"])
async def test_a_grant_covers_lists_calls_completions_and_subscriptions(start, era):
    client = await (await start(access=access(ann=SOME))).client(era, "ann")
    assert await client.names() == ["echo", "slow", "touch"]
    for method in ("resources/list", "resources/templates/list", "prompts/list"):
        assert await client.names(method) == ["public"]
    for name in ("public", "private"):
        requests = [
            client.request("resources/read", uri=f"zoo://{name}/notes"),
            client.request("prompts/get", name=name),
            client.request("completion/complete", ref={"type": "ref/prompt", "name": name}),
            client.request("completion/complete", ref={"type": "ref/resource", "uri": f"zoo://{name}/{{page}}"}),
        ]
        for request in requests:
            assert await request if name == "public" else (await refusal(request)).data == mcp.UNSENT
    for uri in ("zoo://public/../private/notes", "zoo://public/%2e%2e/private/notes"):
        assert (await refusal(client.request("resources/read", uri=uri))).data == mcp.UNSENT
    hidden, missing = [str(await refusal(client.call(tool))) for tool in ("crash", "nothing")]
    assert hidden.replace("crash", "nothing") == missing
    assert (await refusal(client.request("zoo/custom", value=1))).code == mcp.METHOD_NOT_FOUND
    if client.modern:
        (await client.watch("zoo://public/notes", "zoo://private/notes")).cancel()
        assert client.heard[0]["params"]["notifications"]["resourceSubscriptions"] == ["zoo://public/notes"]
    else:
        assert (await refusal(client.watch("zoo://private/notes"))).data == mcp.UNSENT


async def test_a_new_config_revokes_at_once_and_restarts_nothing(start):
    gateway = await start(access=access(ann=SOME, bob=EVERYTHING), isolation="shared")
    ann, bob = await gateway.client("legacy", "ann"), await gateway.client("modern", "bob")
    stream, pid = await ann.watch("zoo://public/notes"), (await bob.call("state"))["pid"]
    call = asyncio.create_task(bob.call("slow", {"progressToken": 1}, seconds=0.2))
    await eventually(lambda: bob.heard)
    gateway.change(access=access(ann=Grant(tools=("touch",)), bob=EVERYTHING))
    assert (await refusal(ann.call("echo", text=""))).code == mcp.INVALID_PARAMS
    await eventually(lambda: ann.told("tools/list_changed"))
    await ann.call("touch", uri="zoo://public/notes")
    gateway.change(access=access(bob=EVERYTHING))
    await stream
    assert not ann.told("resources/updated")
    error = await refusal(ann.call("touch", uri=""))
    assert (error.status, error.code) == (401, mcp.DENIED)
    assert (await call, (await bob.call("state"))["pid"]) == ("done", pid)


async def test_the_server_gets_no_token_and_no_secret(start, monkeypatch):
    monkeypatch.setenv("TOOLFLEET_SECRET_0", "planted")
    for transport, tool in (("stdio", "environment"), ("http", "mirror")):
        client = await (await start(access=access(ann=EVERYTHING), transport=transport)).client(
            caller="ann", user="u-1"
        )
        seen = json.dumps(await client.call(tool))
        assert not any(secret in seen for secret in ("planted", "u-1", client.headers["authorization"][7:]))


async def test_the_lock_file_is_served_unless_it_is_a_link(start, tmp_path):
    (tmp_path / "lock").write_text("mcp==1.0")
    (tmp_path / "link").symlink_to(tmp_path / "lock")
    gateway = await start(lock_file=str(tmp_path / "lock"))
    assert gateway.service.catalog()["lock"] == "mcp==1.0"
    gateway.change(lock_file=str(tmp_path / "link"))
    assert gateway.service.catalog()["lock"] is None
