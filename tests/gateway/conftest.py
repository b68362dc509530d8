import asyncio
import contextlib
from types import SimpleNamespace

import pytest
import uvloop
from aiohttp import ClientSession, TCPConnector, web

from tests.gateway.harness import Running
from tests.support import eventually, free_port, gateway_config, listening, running, server_command
from toolfleet_api.config import Http


def pytest_asyncio_loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop}


@pytest.fixture(autouse=True)
def quick_shutdown(monkeypatch):
    """uvicorn polls ten times a second, which would be a third of this suite's time."""
    hurried = vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 10)}
    monkeypatch.setattr("uvicorn.server.asyncio", SimpleNamespace(**hurried))


@pytest.fixture
async def stack():
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
async def http_zoo(stack):
    async def start(transport, *options, port=None):
        port = port or free_port()
        process = stack.enter_context(running(server_command("zoo", f"--{transport}", str(port), *options)))
        await eventually(lambda: listening(port))
        return process, Http(
            url=f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}", sse=transport == "sse"
        )

    return start


@pytest.fixture
async def start(stack, http_zoo, caplog, tmp_path):
    """Starts a gateway in front of tests/servers/zoo.py, with these options and config fields."""

    async def start(*options, transport="stdio", server="zoo", ready=True, **fields):
        if transport != "stdio":
            _, fields["upstream"] = await http_zoo(transport, *options)
        http = await stack.enter_async_context(ClientSession(connector=TCPConnector(limit=0, ssl=False)))
        config = gateway_config(server, *options, **fields)
        gateway = Running(config, http, tmp_path / str(id(http)) if config.host.tls_name else None)
        stack.push_async_callback(gateway.close)
        if ready:
            await eventually(lambda: gateway.service.report.ready or gateway.service.report.problem)
            assert gateway.service.report.ready, gateway.service.report
        return gateway

    yield start
    await stack.aclose()
    records = caplog.get_records("call") + caplog.records
    ours = [record for record in records if record.name != "aiohttp.server"]  # which only `site` runs
    assert not [record.getMessage() for record in ours if record.exc_info]


@pytest.fixture
async def site(stack):
    """Serves every path with one handler, and gives the URL."""

    async def serve(handler, tls=None):
        runner = web.ServerRunner(web.Server(handler), shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", port := free_port(), ssl_context=tls).start()
        return f"{'https' if tls else 'http'}://127.0.0.1:{port}"

    return serve
