"""launcher.sh, on the static busybox that the image ships."""

import asyncio
import contextlib
import gc
import os
import signal
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

import toolfleet_gateway
from tests.gateway.harness import refusal
from tests.interop.installs import static_busybox
from tests.support import alive, eventually, running, server_command
from toolfleet_api.config import Launched
from toolfleet_gateway import launched, supervisor
from toolfleet_runtime import mcp


@pytest.fixture
def launch(tmp_path, stack):
    (tmp_path / "busybox").symlink_to(static_busybox())
    (tmp_path / "launcher.sh").symlink_to(Path(toolfleet_gateway.__file__).with_name("launcher.sh"))

    def launch(*command, **options):
        shell = [tmp_path / "busybox", "sh", tmp_path / "launcher.sh"]
        return stack.enter_context(
            running([*shell, *(command or server_command("zoo"))], start_new_session=True, **options)
        )

    return launch


@pytest.fixture
def upstream(tmp_path):
    return Launched(directory=str(tmp_path))


async def test_a_server_gets_its_exact_environment_and_keeps_its_log(launch, start, upstream, tmp_path):
    env = {"a.b-c": "x y", "LINES_": "one\ntwo", "IFS": "$(z)", "LC_ALL": "C.UTF-8"}
    gateway = await start(upstream=upstream, ready=False)  # the gateway may start first
    with (tmp_path / "log").open("w") as log:
        launch(*server_command("zoo", "--banner"), env=env, stderr=log)
    assert await (await gateway.client()).call("environment") == env
    assert (tmp_path / "log").read_text() == "a line on standard error\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["busybox", "launcher.sh", "log", "start"]


async def test_the_images_program_wins_over_an_applet_of_its_name(launch, start, upstream, tmp_path):
    (tmp_path / "cat").write_text(f"#!/bin/sh\nexec {' '.join(server_command('zoo'))}\n")
    (tmp_path / "cat").chmod(0o755)
    launch("cat", env={"PATH": f"/nowhere:{tmp_path}"})
    assert await (await (await start(upstream=upstream)).client()).call("echo", text="hi") == "hi"


async def test_a_crash_is_reported_with_its_code_and_leaves_no_orphan(launch, start, upstream):
    launch()
    gateway = await start(upstream=upstream)
    client = await gateway.client()
    orphan = await client.call("fork")
    assert (await refusal(client.call("crash"))).code == mcp.LOST
    assert gateway.service.report.failure.exit_code == 3
    assert await client.call("echo", text="again") == "again"
    await eventually(lambda: not alive(orphan))


async def test_a_missing_command_is_named_as_the_problem(launch, start, upstream):
    launch("no-such-server")
    assert (await (await start(upstream=upstream, ready=False)).problem()).reason == "CommandNotFound"


async def test_a_launcher_that_gets_no_cpu_for_a_while_loses_no_request(launch, tmp_path):
    container = psutil.Process(launch("touch", tmp_path / "ran").pid)
    await eventually((tmp_path / "start").exists)
    await asyncio.sleep(0.1)  # until it waits for a request
    for process in (family := container.children()):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.suspend()
    request = launched.Launch(tmp_path)
    opening = asyncio.create_task(request.open(Mock()))
    await asyncio.sleep(0.6)  # past the time limit of that wait
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.resume()
    await opening
    await eventually((tmp_path / "ran").exists)
    await request.close()


async def test_a_killed_container_fails_calls_at_once_and_its_successor_serves(launch, start, upstream):
    container = psutil.Process(launch().pid)
    gateway = await start(upstream=upstream)
    client = await gateway.client()
    call = asyncio.create_task(refusal(client.call("slow", {"progressToken": 1}, seconds=60)))
    await eventually(lambda: client.heard)
    for process in [container, *container.children(recursive=True)]:
        process.kill()
    assert (await call).code == mcp.LOST
    launch()
    assert await client.call("echo", text="back") == "back"


@pytest.mark.parametrize("who", ["gateway", "launcher"])
async def test_processes_end_with_either_side(launch, start, upstream, who):
    launcher = launch()
    gateway = await start(upstream=upstream)
    client = await gateway.client()
    pids = [await client.call("fork"), (await client.call("state"))["pid"]]
    if who == "gateway":
        await gateway.close()
        await eventually(lambda: len(psutil.Process(launcher.pid).children(recursive=True)) == 1)
    else:
        launcher.send_signal(signal.SIGTERM)
        await eventually(lambda: launcher.poll() == 0)
    await eventually(lambda: not any(map(alive, pids)))


@pytest.mark.parametrize("plant", [os.symlink, os.link])
async def test_a_file_in_place_of_the_fifo_is_never_written_to(start, upstream, tmp_path, monkeypatch, plant):
    monkeypatch.setattr(launched, "WAIT", 0.05)
    monkeypatch.setattr(supervisor, "STARTING", 0)
    (tmp_path / "key").write_text("key")
    plant(tmp_path / "key", tmp_path / "start")
    gateway = await start(upstream=upstream, ready=False)
    await eventually(lambda: "launcher is stuck" in str(gateway.service.report.problem))
    assert (tmp_path / "key").read_text() == "key"


async def test_a_start_that_is_cut_short_closes_nobody_elses_descriptor(tmp_path, stack):
    """A number that is closed twice may by then be another caller's connection."""
    launches, bystanders = [launched.Launch(tmp_path) for _ in range(5)], []
    for turns, launch in enumerate(launches):
        opening = asyncio.create_task(launch.open(Mock()))
        for _ in range(turns):
            await asyncio.sleep(0)
        opening.cancel()
        await asyncio.wait([opening])
        await launch.close()
        bystanders += [stack.enter_context(open(os.devnull)) for _ in range(10)]  # noqa: SIM115
    del launches, launch, opening
    gc.collect()
    assert [file.read() for file in bystanders] == [""] * 50
