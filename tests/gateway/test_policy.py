"""`spec.tools`, validation, and tools that break their baseline."""

import json

import pytest
from msgspec import Raw

from tests.gateway.harness import access, refusal
from tests.support import eventually
from toolfleet_api.config import EVERYTHING, Baseline, ToolRule
from toolfleet_gateway.validation import Checker
from toolfleet_runtime import mcp

TWO = access(ann=EVERYTHING, bob=EVERYTHING)
ORDER = {
    "type": "object",
    "properties": {
        "size": {"enum": ["s", "m", "l", "xl", "xxl"]},
        "items": {"type": "array", "items": {"properties": {"count": {"minimum": 1}}}},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    },
    "required": ["size"],
    "additionalProperties": False,
}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, ['"size" is a required']),
        ({"size": "huge"}, ["size:", '"xxl"']),
        ({"size": "s", "items": [{"count": 0}]}, ["items.0.count:", "minimum of 1"]),
        ({"size": "s", "colour": 1}, ["colour"]),
        ({"size": "s", "note": 1}, ["note:", "string", "null"]),
        ({"size": "x" * 500_000}, ["size:"]),
        ([], ["must be an object"]),
    ],
)
def test_a_fault_names_its_field_and_the_remedy(arguments, words):
    _, (fault,) = Checker("order", ORDER, []).check(Raw(json.dumps(arguments)))
    assert len(fault) < 200
    assert all(word in fault for word in words), fault


def test_a_limit_cannot_be_dodged_and_a_broken_one_admits_nothing():
    checker = Checker("issue", None, [{"properties": {"owner": {"const": "acme"}}}])
    sent, faults = checker.check(Raw(b'{"owner":"other","owner":"acme","n":1.10}'))
    assert (bytes(sent), faults) == (b'{"owner":"acme","n":1.10}', [])
    assert checker.check(Raw(b'{"owner":"acme","owner":"other"}'))[1]
    assert checker.check(Raw(b'{"Owner":"other"}'))[1]
    assert Checker("issue", None, [{"type": "nonsense"}]).check(Raw(b"{}"))[1]


async def test_invalid_arguments_never_reach_the_server_unless_validation_is_off(start):
    gateway = await start()
    client = await gateway.client()
    assert (await client.result("echo", text=7))["isError"]
    assert (await client.result("crash", times="three"))["isError"]
    gateway.change(rules=(ToolRule(name="echo", validate=False, arguments={"properties": {"text": {"maximum": 7}}}),))
    assert await client.call("echo", text=7) == 7
    assert "maximum of 7" in await client.call("echo", text=8)


async def test_a_schema_that_cannot_be_compiled_costs_only_its_own_check(start, site, tmp_path):
    fetched = []
    (tmp_path / "schema").write_text("false")
    client = await (await start()).client()
    references = [{"$ref": await site(fetched.append)}, {"$ref": (tmp_path / "schema").as_uri()}]
    for schema in [*references, {"type": "nonsense"}, {"pattern": "("}, {"$ref": "#"}]:
        await client.call("define", name="odd", schema=schema)
        assert await client.call("odd") == "odd"
    assert (await client.result("echo"))["isError"]
    assert not fetched


async def test_a_hidden_tool_is_neither_listed_nor_called(start):
    gateway = await start(rules=(ToolRule(name="*", enabled=False), ToolRule(name="ec*", enabled=True)))
    client = await gateway.client()
    assert await client.names() == ["echo"]
    assert (await refusal(client.call("crash"))).data == mcp.UNSENT


async def test_after_a_timeout_the_server_is_told_to_cancel(start):
    client = await (await start(rules=(ToolRule(name="slow", timeout=0.05),))).client()
    assert (await refusal(client.call("slow", seconds=60))).code == mcp.TIMED_OUT
    assert "notifications/cancelled" in (await client.call("state"))["notices"]


async def test_a_rate_limit_is_per_caller_whatever_user_it_names(start):
    gateway = await start(rules=(ToolRule(name="echo", calls_per_minute=2),), access=TWO, isolation="shared")
    for user in "ab":
        await (await gateway.client(caller="ann", user=user)).call("echo", text="")
    error = await refusal((await gateway.client(caller="ann", user="c")).call("echo", text=""))
    assert (error.status, error.data) == (429, {"retryAfter": 30})
    assert await (await gateway.client(caller="bob")).call("echo", text="b") == "b"


async def test_a_call_is_replayed_only_on_request(start, tmp_path):
    gateway = await start()
    client, journal = await gateway.client(), tmp_path / "journal"
    assert (await refusal(client.call("crash", journal=str(journal), times=2))).code == mcp.LOST
    assert journal.read_text() == "x"
    gateway.change(rules=(ToolRule(name="crash", retries=1),))
    assert await client.call("crash", journal=str(journal), times=2) == "survived"
    assert journal.read_text() == "xxx"


async def test_results_are_cached_on_request_and_never_across_callers(start):
    gateway = await start(access=TWO, isolation="shared")
    ann, user, bob = [await gateway.client("modern", *who) for who in (["ann"], ["ann", "user"], ["bob"])]

    async def count(client, **arguments):
        return (await client.call("state", **arguments))["count"]

    assert [await count(ann), await count(ann)] == [1, 2]
    gateway.change(rules=(ToolRule(name="state", cache=60),))
    assert [await count(client) for client in (ann, ann, user, bob, bob)] == [3, 3, 4, 5, 5]
    assert await count(ann, other="arguments") == 6
    gateway.change(rules=(ToolRule(name="state", cache=1e-6),))
    assert [await count(ann), await count(ann)] == [7, 8]


async def test_only_a_tool_that_breaks_its_baseline_is_withheld(start):
    gateway = await start(isolation="shared")
    client = await gateway.client()
    tools, digest = (await client.request("tools/list"))["tools"], gateway.service.report.catalog
    gateway.change(baseline=Baseline(tools=tools))
    await client.call("define", name="added")
    await client.call("define", name="mirror", schema={"type": "object", "required": ["key"]})
    error = await refusal(client.call("mirror", key=1))
    assert "withheld" in str(error)
    assert "key" in str(error)
    assert set(await client.names()) == {tool["name"] for tool in tools} - {"mirror"} | {"added"}
    await eventually(lambda: gateway.service.report.catalog != digest)
    assert gateway.service.report.ready
    gateway.change(baseline=Baseline(tools=tools, pin_descriptions=True))
    assert "withheld" in str(await refusal(client.call("added")))
    gateway.change(baseline=None)
    assert await client.call("mirror", key=1) == "mirror"
