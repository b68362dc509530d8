"""Other people's clients in front of the gateway, and the official SDK's servers behind it."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client

from tests.interop.installs import node_path, node_with, python_with
from tests.support import free_port, gateway_config, hosted, running
from toolfleet_api.config import Http, Stdio

SCRIPTS = Path(__file__).parent / "clients"


def sdk_1():
    return python_with("langgraph-client", "mcp<2", "langgraph", "langchain-mcp-adapters") / "python"


@pytest.fixture(scope="module", params=["legacy", "modern"])
def url(request, tmp_path_factory):
    with hosted(gateway_config("conformance", "--era", request.param), tmp_path_factory.mktemp("gateway")) as gateway:
        yield f"{gateway.url}/mcp"


def output(*command, **env):
    return subprocess.check_output(command, env=os.environ | env, text=True, timeout=60)


def test_the_python_sdk_1_is_a_client_on_both_transports(url):
    assert output(sdk_1(), SCRIPTS / "sdk_1.py", url).count("'username': 'ann'") == 2


def test_the_python_sdk_2_is_a_client_in_both_eras(url):
    assert output(sys.executable, SCRIPTS / "sdk_2.py", url).count("'username': 'ann'") == 2


def test_the_typescript_sdk_is_a_client_on_both_transports(url):
    node = node_with("typescript-client", "@modelcontextprotocol/sdk@1")
    printed = output("node", SCRIPTS / "typescript.cjs", url, NODE_PATH=str(node / "node_modules"), **node_path(node))
    assert printed.count("'username': 'ann'") == 2


def test_langgraph_is_a_client(url):
    assert "a simple text response" in output(sdk_1(), SCRIPTS / "graph.py", url)


@pytest.mark.parametrize("transport", ["stdio", "streamable-http", "sse"])
@pytest.mark.parametrize(
    "python",
    [lambda: python_with("mcp-1.8", "mcp==1.8.1", "pydantic<2.12") / "python", sdk_1, lambda: sys.executable],
    ids=["1.8", "1", "2"],
)
async def test_a_server_on_the_python_sdk_answers_both_eras(python, transport, tmp_path):
    async def elicit(*_):
        raise AssertionError("Declared only so that the gateway looks for the client's own era.")

    command = (str(python()), str(SCRIPTS / "sdk_server.py"), transport, str(port := free_port()))
    remote = Http(url=f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}", sse=transport == "sse")
    config = gateway_config(upstream=Stdio(command=command) if transport == "stdio" else remote)
    with contextlib.nullcontext() if transport == "stdio" else running(command), hosted(config, tmp_path) as gateway:
        for mode, callback in [("auto", None), ("legacy", None), ("auto", elicit), ("legacy", elicit)]:
            async with Client(f"{gateway.url}/mcp", mode=mode, elicitation_callback=callback) as client:
                assert (await client.call_tool("add", {"a": 2, "b": 3})).content[0].text == "5"
                assert (await client.call_tool("add", {"a": 2})).is_error
        assert '"failure"' not in gateway.get("/admin/state")
