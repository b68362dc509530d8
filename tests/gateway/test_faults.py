"""Servers that crash, hang or never start, and more load than there is room for."""

import asyncio
import gc
import signal
import sys
from types import SimpleNamespace

import msgspec
import pytest

from tests.gateway.harness import refusal
from tests.support import alive, eventually, server_command
from toolfleet_api.config import Catalog, Stdio, ToolRule, digest
from toolfleet_gateway import discovery, hangs, limits, pool, service, streams, supervisor
from toolfleet_gateway.calls import Call
from toolfleet_runtime import mcp


@pytest.fixture
def watchful(monkeypatch):
    monkeypatch.setattr(supervisor, "CHECK_EVERY", 0.05)
    monkeypatch.setattr(supervisor, "SPARE_AFTER", 0)


@pytest.fixture
def impatient(watchful, monkeypatch):
    monkeypatch.setattr(hangs, "HUNG_AFTER", 1)  # much less, and a busy machine looks like a hung server
    monkeypatch.setattr(discovery, "LIST_TIMEOUT", 1.5)


@pytest.fixture
def gate(tmp_path):
    """A call of `slow` with these arguments lasts until `open`."""
    file = tmp_path / "gate"
    return SimpleNamespace(arguments={"seconds": 0, "until": str(file)}, open=file.touch)


async def statuses(calls, gate, refused):
    """Keeps the calls in flight until so many have been refused."""
    tasks = list(map(asyncio.create_task, calls))
    await eventually(lambda: sum(task.done() for task in tasks) >= refused)
    gate.open()
    return sorted(getattr(outcome, "status", 200) for outcome in await asyncio.gather(*tasks, return_exceptions=True))


async def test_a_crash_fails_its_calls_at_once_and_the_next_one_works(start):
    gateway = await start()
    client, other = await gateway.client("legacy"), await gateway.client(user="other")
    stream = await client.watch("zoo://public/notes")
    orphan, pid = await client.call("fork"), (await other.call("state"))["pid"]
    errors = await asyncio.gather(refusal(client.call("slow", seconds=60)), refusal(client.call("crash")))
    assert [(error.code, "exit code 3" in str(error)) for error in errors] == [(mcp.LOST, True)] * 2
    assert await client.call("echo", text="next") == "next"
    assert (gateway.service.report.ready, gateway.service.report.failure.exit_code) == (True, 3)
    assert (await other.call("state"))["pid"] == pid
    await eventually(lambda: not alive(orphan))

    async def subscribed_again():
        return (await client.call("state"))["uris"]

    await eventually(subscribed_again)
    stream.cancel()


@pytest.mark.parametrize(
    ("command", "reason", "words"),
    [
        (("/no/such/server",), "CommandNotFound", "No such file"),
        (("sh", "-c", "echo secret; exit 7"), "ServerCrashed", "exit code 7"),
        (("sh", "-c", "echo secret; cat >/dev/null"), "WrongTransport", "spec.transport"),
    ],
)
async def test_a_server_that_does_not_start_is_explained_without_quoting_it(start, monkeypatch, command, reason, words):
    monkeypatch.setattr(supervisor, "STARTING", 0.3)
    gateway = await start(upstream=Stdio(command=command), ready=False)
    problem = await gateway.problem(reason)
    assert (problem.reason, words in problem.message, "secret" in problem.message) == (reason, True, False)
    error = await refusal((await gateway.client()).call("echo", text=""))
    assert (error.status, error.code, str(error)) == (503, mcp.UNAVAILABLE, problem.message)


async def test_a_server_that_fails_at_first_becomes_ready_by_itself(start, tmp_path):
    script = f"test -e {tmp_path}/ok && exec {' '.join(server_command('echo'))}"
    gateway = await start(upstream=Stdio(command=("sh", "-c", script)), ready=False)
    await gateway.problem()
    (tmp_path / "ok").touch()
    await eventually(lambda: gateway.service.report.ready and not gateway.service.report.problem)


async def test_a_hung_server_is_replaced_and_a_busy_one_is_not(start, impatient, monkeypatch):
    monkeypatch.setattr("toolfleet_gateway.processes.KILL_AFTER", 0.05)
    gateway = await start()
    client = await gateway.client()
    pid = (await client.call("state"))["pid"]
    assert await client.call("freeze", seconds=2) == "thawed"
    gateway.change(rules=(ToolRule(name="freeze", timeout=0.05),))
    assert (await refusal(client.call("freeze"))).code == mcp.TIMED_OUT
    await eventually(lambda: not alive(pid))
    assert await client.call("echo", text="fresh") == "fresh"


async def test_a_long_call_keeps_its_connection_alive_and_completes(start, monkeypatch, gate):
    monkeypatch.setattr(streams, "KEEP_ALIVE", 0.02)
    client = await (await start()).client("legacy")
    call = {"id": 1, "method": "tools/call", "params": {"name": "slow", "arguments": gate.arguments}}
    response = await client.post(call)
    assert await response.content.readexactly(3) == b":\n\n"
    gate.open()
    assert b'"done"' in await response.read()


async def test_a_slow_call_is_freed_without_the_collector(start, stack):
    client = await (await start()).client()
    gc.collect()
    gc.disable()
    stack.callback(gc.enable)
    await client.call("slow", seconds=0.15)
    await eventually(lambda: not any(type(found) is Call for found in gc.get_objects()))


async def test_the_breaker_fails_fast_for_one_tool_and_recovers(start, monkeypatch):
    monkeypatch.setattr(limits, "OPEN_FOR", 1)
    client = await (await start(rules=(ToolRule(name="slow", timeout=0.03),))).client()
    codes = [(await refusal(client.call("slow", seconds=60))).code for _ in range(limits.FAILURES + 1)]
    assert codes == [mcp.TIMED_OUT] * limits.FAILURES + [mcp.UNAVAILABLE]
    assert await client.call("echo", text="unharmed") == "unharmed"

    async def recovered():
        return (await asyncio.gather(client.call("slow", seconds=0), return_exceptions=True)) == ["done"]

    await eventually(recovered)


async def test_overload_is_refused_clearly_and_passes(start, monkeypatch, gate):
    monkeypatch.setattr(service, "MAX_CALLS", 8)
    client = await (await start()).client()
    calls = [client.call("slow", **gate.arguments) for _ in range(6)]
    assert await statuses(calls, gate, refused=2) == [200] * 4 + [429] * 2
    assert await client.call("echo", text="room") == "room"


async def test_large_requests_queue_for_room(start, monkeypatch, gate):
    monkeypatch.setattr(limits, "MAX_BYTES", 150_000)
    client = await (await start()).client()

    def two_large(**arguments):
        return [client.call("slow", label="x" * 100_000, **arguments) for _ in range(2)]

    assert len(await asyncio.gather(*two_large(seconds=0.1))) == 2
    monkeypatch.setattr(limits, "QUEUE_TIMEOUT", 0)
    assert await statuses(two_large(**gate.arguments), gate, refused=1) == [200, 429]


async def test_the_catalog_follows_a_server_that_never_announces_a_change(start, watchful):
    gateway = await start("--page", "2", isolation="shared")
    before = gateway.service.report.catalog
    await (await gateway.client()).call("define", name="quiet", announce=False)
    await eventually(lambda: gateway.service.report.catalog != before)
    catalog = msgspec.json.decode(msgspec.json.encode(gateway.service.catalog()["catalog"]), type=Catalog)
    assert (catalog.tools[-1]["name"], len(catalog.resource_templates)) == ("quiet", 2)
    assert digest(catalog) == gateway.service.report.catalog


async def test_a_call_that_waits_for_a_process_goes_to_the_pool_that_takes_over(start, gate):
    gateway = await start(max_processes=1)
    ann, bob = [await gateway.client(user=user) for user in ("ann", "bob")]
    busy = asyncio.create_task(ann.call("slow", {"progressToken": 1}, **gate.arguments))
    await eventually(lambda: ann.heard)
    waiting = asyncio.create_task(bob.call("echo", text="hi"))
    await eventually(lambda: gateway.service.load.now == 2)
    gateway.change(isolation="shared")
    assert await waiting == "hi"
    gate.open()
    assert await busy == "done"


async def test_a_new_upstream_takes_over_while_calls_to_the_old_one_finish(start, gate):
    async def taken_over():
        return await client.names() == ["echo"]

    gateway = await start()
    client = await gateway.client()
    pid = (await client.call("state"))["pid"]
    call = asyncio.create_task(client.call("slow", {"progressToken": 1}, **gate.arguments))
    await eventually(lambda: client.heard)
    gateway.change(upstream=Stdio(command=(sys.executable, *server_command("echo")[1:])))
    await eventually(taken_over)
    gate.open()
    assert await call == "done"
    await eventually(lambda: not alive(pid))


async def test_an_http_server_is_unready_while_it_hangs_but_not_while_it_is_busy(start, http_zoo, impatient):
    process, upstream = await http_zoo("http")
    gateway = await start(upstream=upstream)
    unready = asyncio.create_task(gateway.problem())
    assert await (await gateway.client()).call("freeze", seconds=2) == "thawed"
    assert not unready.done()
    await eventually(lambda: pool.SPARE in gateway.service.relay.supervisor.pool.workers)
    process.send_signal(signal.SIGSTOP)
    try:
        assert (await unready).reason == "ServerHung"
    finally:
        process.send_signal(signal.SIGCONT)
    await eventually(lambda: gateway.service.report.ready)


async def test_an_http_server_that_hangs_before_a_new_session_is_hung_too(start, http_zoo, impatient, monkeypatch):
    monkeypatch.setattr(supervisor, "SPARE_AFTER", 0.3)
    process, upstream = await http_zoo("http")
    gateway = await start(upstream=upstream)
    await (await gateway.client()).call("echo", text="takes the spare")
    process.send_signal(signal.SIGSTOP)
    try:
        assert (await gateway.problem()).reason == "ServerHung"
    finally:
        process.send_signal(signal.SIGCONT)
    await eventually(lambda: gateway.service.report.ready)


async def test_a_silent_change_of_an_http_server_reaches_every_callers_checks(start, watchful):
    gateway = await start(transport="http")
    client, before = await gateway.client(), gateway.service.report.catalog
    await client.call("define", name="mirror", schema={"required": ["key"]}, announce=False)
    await eventually(lambda: gateway.service.report.catalog != before)
    assert (await client.result("mirror"))["isError"]
