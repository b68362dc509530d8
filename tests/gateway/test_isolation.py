"""Who shares a process, and that nothing of one client reaches another."""

import asyncio
import os

import psutil
import pytest

from tests.gateway.harness import EVERY_CAPABILITY, access, refusal
from tests.support import alive, eventually
from toolfleet_api.config import EVERYTHING
from toolfleet_gateway import pool, supervisor
from toolfleet_runtime import mcp

TWO = access(ann=EVERYTHING, bob=EVERYTHING)


@pytest.mark.parametrize(
    ("isolation", "groups"), [("caller", [0, 0, 0, 3, 4]), ("session", [0, 1, 2, 3, 4]), ("shared", [0, 0, 0, 0, 0])]
)
async def test_isolation_decides_who_shares_a_process(start, isolation, groups):
    gateway = await start(isolation=isolation, access=TWO)
    who = [("legacy", "ann"), ("legacy", "ann"), ("modern", "ann"), ("modern", "ann", "a user"), ("legacy", "bob")]
    pids = [(await (await gateway.client(*one)).call("state"))["pid"] for one in who]
    assert [pids.index(pid) for pid in pids] == groups


async def test_the_same_ids_and_tokens_from_many_clients_never_mix(start):
    gateway = await start(isolation="shared")
    clients = [await gateway.client("legacy" if n % 2 else "modern") for n in range(20)]
    calls = [
        c.call("slow", {"progressToken": 1}, seconds=0.02, steps=n + 1, label=str(n)) for n, c in enumerate(clients)
    ]
    assert await asyncio.gather(*calls) == list(range(20))
    for n, client in enumerate(clients):
        assert [told["total"] for told in client.told("progress")] == [n + 1] * (n + 1)


@pytest.mark.parametrize("era", ["legacy", "modern"])
async def test_two_clients_of_one_process_each_get_their_own_questions(start, era):
    gateway = await start("--era", "legacy")
    clients = [await gateway.client(era, capabilities=EVERY_CAPABILITY) for _ in range(3)]
    for n, client in enumerate(clients):
        client.name = str(n)
    calls = [c.call("ask", kind="sampling", label=c.name, after=0.06 - 0.03 * n) for n, c in enumerate(clients)]
    assert [(answer["by"], answer["label"]) for answer in await asyncio.gather(*calls)] == [(n, n) for n in "012"]


async def test_notifications_and_changed_tools_stay_with_their_caller(start):
    gateway = await start(access=TWO)
    ann, bob = await gateway.client("legacy", "ann"), await gateway.client("legacy", "bob")
    streams = [await client.watch("zoo://public/notes") for client in (ann, bob)]
    await ann.call("log", message="private")
    await ann.call("define", name="only_anns")
    await ann.call("touch", uri="zoo://public/notes")
    await eventually(lambda: ann.told("resources/updated"))
    assert "only_anns" not in await bob.names()
    assert "only_anns" not in str([bytes(tool) for tool in gateway.service.catalog()["catalog"].tools])
    await gateway.close()
    await asyncio.gather(*streams)
    assert bob.heard == []


async def test_a_shared_process_gets_no_capabilities_and_its_logs_go_to_nobody(start):
    client = await (await start(isolation="shared")).client("legacy", capabilities=EVERY_CAPABILITY)
    assert (await client.call("state"))["capabilities"] == {}
    await client.call("log", message="about anyone")
    assert "shared" in str(await refusal(client.call("ask", kind="sampling")))
    assert client.heard == []


async def test_a_session_is_of_no_use_to_another_caller(start):
    gateway = await start(access=TWO)
    ann, bob = await gateway.client("legacy", "ann"), await gateway.client("legacy", "bob")
    for stolen in (ann.headers["mcp-session-id"], "x" + bob.headers["mcp-session-id"]):
        bob.headers["mcp-session-id"] = stolen
        assert (await refusal(bob.request("ping"))).status == 404


async def test_a_process_is_started_ahead_of_need(start, monkeypatch):
    monkeypatch.setattr(supervisor, "SPARE_AFTER", 0)
    gateway = await start()
    for user in ("ann", "bob"):
        await eventually(lambda: pool.SPARE in gateway.service.relay.supervisor.pool.workers)
        waiting = [child.pid for child in psutil.Process().children()]
        assert (await (await gateway.client(user=user)).call("state"))["pid"] in waiting


async def test_processes_are_bounded_and_only_idle_ones_make_way(start, monkeypatch):
    monkeypatch.setattr(pool, "IDLE", {False: 0.02, True: 0.02})
    gateway = await start(max_processes=2)
    ann, bob, eve = [await gateway.client(user=user) for user in ("ann", "bob", "eve")]
    busy = [asyncio.create_task(ann.call("slow", {"progressToken": 1}, seconds=60))]
    await eventually(lambda: ann.heard)
    idle = (await bob.call("state"))["pid"]
    busy.append(asyncio.create_task(eve.call("slow", {"progressToken": 1}, seconds=60)))
    await eventually(lambda: eve.heard)
    assert not alive(idle)
    monkeypatch.setattr(pool, "QUEUE_TIMEOUT", 0.05)
    error = await refusal(bob.call("state"))
    assert (error.status, error.code, "maxProcesses" in str(error)) == (429, mcp.BUSY, True)
    assert not any(call.done() for call in busy)
    for call in busy:
        call.cancel()


async def test_a_session_whose_process_made_way_is_told_so(start, monkeypatch):
    monkeypatch.setattr(pool, "IDLE", {False: 0.02, True: 0.02})
    gateway = await start(max_processes=1, isolation="session")
    first, second = await gateway.client("legacy"), await gateway.client("legacy")
    await first.call("state")
    assert (await second.call("state"))["count"] == 1
    assert (await refusal(first.call("state"))).code == mcp.NO_SESSION


async def test_clients_come_and_go_and_leave_nothing_behind(start, monkeypatch):
    monkeypatch.setattr(supervisor, "SPARE_AFTER", 0)
    gateway = await start(isolation="session", max_processes=1)

    async def visit():
        client = await gateway.client("legacy")
        stream = await client.watch("zoo://public/notes")
        pids = [await client.call("fork"), (await client.call("state"))["pid"]]
        await client.leave()
        await stream
        await eventually(lambda: not any(map(alive, pids)))
        assert (await refusal(client.request("ping"))).status == 404
        await eventually(lambda: pool.SPARE in gateway.service.relay.supervisor.pool.workers)  # which counts too

    await visit()
    descriptors, tasks = len(os.listdir("/dev/fd")), len(asyncio.all_tasks())
    for _ in range(5):
        await visit()
    await eventually(lambda: len(os.listdir("/dev/fd")) <= descriptors + 2 and len(asyncio.all_tasks()) <= tasks + 3)
    await gateway.close()
    assert not [child for child in psutil.Process().children() if "zoo" in str(child.cmdline())]
