"""Several gateways with TLS between them, and no session store."""

import pytest

from tests.gateway.certificate import self_signed
from tests.gateway.harness import EVERY_CAPABILITY, refusal
from tests.support import eventually, free_port
from toolfleet_api.config import TLS_FILE, Access, Host
from toolfleet_runtime import mcp


@pytest.fixture
def replica(start, monkeypatch, tmp_path):
    port, ca = free_port(), self_signed(tmp_path / TLS_FILE)

    async def replica(number, *options, secret="secret", older=(), **fields):
        monkeypatch.setenv("TOOLFLEET_POD_IP", address := f"127.0.0.{number}")
        host = Host(port=port, address=address, secret=secret, older_secrets=older, tls_name="127.0.0.1", fleet_ca=ca)
        return await start(*options, host=host, access=Access(open=True), **fields)

    return replica


def move(client, gateway):
    client.url, client.headers["host"] = f"{gateway.url}/mcp", "localhost"


async def test_a_plain_session_is_served_wherever_it_lands(replica):
    first, second = await replica(1), await replica(2, secret="newer", older=("secret",))
    client = await first.client("legacy")
    pid = (await client.call("state"))["pid"]
    move(client, second)
    assert (await client.call("state"))["pid"] != pid


async def test_a_session_with_a_process_finds_its_replica_or_learns_that_it_is_gone(replica):
    first, second = [await replica(number, isolation="session") for number in (1, 2)]
    client = await first.client("legacy", capabilities=EVERY_CAPABILITY)
    await client.call("state")
    move(client, second)
    assert (await client.call("state"))["count"] == 2
    assert (await client.call("ask", kind="roots", label="far"))["label"] == "far"
    stream = await client.watch("zoo://public/notes")
    await client.call("touch", uri="zoo://public/notes")
    await eventually(lambda: client.told("resources/updated"))
    await first.close()
    await stream
    error = await refusal(client.call("state"))
    assert (error.status, error.code) == (404, mcp.NO_SESSION)


async def test_a_client_goes_on_after_its_pod_has_restarted(replica):
    gateway = await replica(1)
    client = await gateway.client("legacy", capabilities=EVERY_CAPABILITY)
    await gateway.close()
    await replica(1)
    assert (await client.call("ask", kind="sampling", label="still"))["label"] == "still"


async def test_a_paused_call_is_resumed_through_any_replica(replica):
    first, second = [await replica(number, "--era", "legacy") for number in (1, 2)]
    client = await first.client(capabilities=EVERY_CAPABILITY)
    call = {"name": "ask", "arguments": {"kind": "roots"}}
    paused = await client.once("tools/call", **call)
    move(client, second)
    answers = {key: {"roots": []} for key in paused["inputRequests"]}
    result = await client.once("tools/call", **call, requestState=paused["requestState"], inputResponses=answers)
    assert result["content"][0]["text"] == '{"roots": []}'


async def test_nothing_is_forwarded_to_a_stranger_at_the_old_address(replica):
    first, second = await replica(1), await replica(2)
    client = await first.client("legacy", capabilities=EVERY_CAPABILITY)
    await first.close()
    await replica(1, secret="another server's")  # it would answer 404
    move(client, second)
    assert await client.call("echo", text="here") == "here"
