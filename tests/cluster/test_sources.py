"""Servers of every source and transport run in pods, and answer the official client."""

import json

import pytest

from tests.cluster.space import CODE, failures, pod, probe, python_server, secret, server, service, until

KEY = "k-93f1c2"


@pytest.fixture(scope="module", autouse=True)
def fleet(space):
    header = {"name": "X-Key", "value": "Key ", "secretKeyRef": {"name": "remote", "key": "key"}}
    sqlite = {"package": "mcp-server-sqlite", "with": ["mcp<2"]}
    space.apply(
        server("time", uvx={"package": "mcp-server-time"}),
        server("sqlite", uvx=sqlite, args=["--db-path", "/tmp/db"]),
        server("files", npx={"package": "@modelcontextprotocol/server-filesystem"}, args=["/tmp"]),
        server("shell", image="busybox:stable", command=["sh", "/code/shell_server.sh"], **CODE),
        server("scratch", image="localhost/scratch:test", command=["/server/ash", "/code/shell_server.sh"], **CODE),
        python_server("http", "/code/web.py", "streamable-http", transport="http", port=8000),
        python_server("sse", "/code/web.py", "sse", transport="sse", port=8000),
        pod("far", "python", "/code/web.py", "streamable-http", env={"KEY": KEY}),
        service("far", 80, 8000),
        secret("remote", key=f"{KEY}\n"),
        server("remote", url="http://far/mcp", headers=[header]),
        probe("mcp", env=[{"name": "a.b-c", "value": "kept"}]),
    )


@pytest.mark.parametrize(
    ("name", "tool", "arguments", "expected"),
    [
        ("shell", "whoami", {}, "65532"),
        ("scratch", "whoami", {}, "65532"),
        ("http", "add", {"a": 2, "b": 3}, "5"),
        ("sse", "add", {"a": 2, "b": 3}, "5"),
        ("remote", "has_key", {}, "true"),
        ("time", "get_current_time", {"timezone": "Asia/Tokyo"}, "+09:00"),
        ("sqlite", "read_query", {"query": "SELECT 6 * 7"}, "42"),
        ("files", "list_allowed_directories", {}, "/tmp"),
    ],
)
def test_a_ready_server_answers_the_official_client(space, name, tool, arguments, expected):
    space.ready(f"mcpserver/{name}")
    result = space.remote("sdk", tool=tool, arguments=arguments, **space.door(name))
    assert not result["error"] and expected in result["text"]
    assert result["tools"] == space.status(f"mcpserver/{name}")["tools"] == list(space.registry(name))


def test_the_registry_holds_schemas_resources_and_prompts(space):
    space.ready("mcpserver/mcp")
    (entry,) = space.get("configmaps", "-l", "toolfleet.dev/registry=true,toolfleet.dev/server=mcp")["items"]
    assert space.registry("mcp")["echo"]["inputSchema"]["properties"]["text"] == {"type": "string"}
    assert json.loads(entry["data"]["resources.json"])["resources"][0]["uri"] == "probe://notes"
    assert json.loads(entry["data"]["prompts.json"])["prompts"] == [{"name": "greet"}]
    assert entry["data"]["url"] == space.status("mcpserver/mcp")["url"]


def test_a_server_gets_its_own_variables_and_no_service_links(space):
    _, variables = space.shell("mcp", "tr '\\0' '\\n' </proc/$PPID/environ")
    assert "a.b-c=kept" in variables
    assert "FAR_PORT" not in variables and "MCP_SERVER_PORT" not in variables


def test_kubectl_shows_the_fleet_and_explains_its_fields(space):
    header, *rows = space.kubectl("get", "toolfleet").splitlines()
    assert header.split() == ["NAME", "READY", "STATUS", "STALLED", "REPLICAS", "TOOLS", "AGE"]
    assert ["mcpserver.toolfleet.dev/time", "True", "Serving", "False", "1", "2"] in [row.split()[:6] for row in rows]
    assert "mcp<2" in space.kubectl("explain", "tfs.spec.uvx.with")


def test_an_http_server_cannot_be_reached_around_its_gateway(space):
    (address,) = (found["status"]["podIP"] for found in space.pods("http").values())
    assert space.remote("dial", host=address, port=18443)
    assert not space.remote("dial", host=address, port=8000)


@pytest.mark.parametrize("name", ["time", "files"])
def test_later_pods_install_the_versions_that_the_first_one_chose(space, name):
    (first,) = space.pods(name)
    space.kubectl("scale", f"mcpserver/{name}", "--replicas=2")
    until(lambda: space.status(f"mcpserver/{name}")["readyReplicas"] == 2)
    (second,) = space.pods(name).keys() - {first}
    locks = [
        space.kubectl("exec", p, "-c", "gateway", "--", "cat", "/toolfleet/packages/lock") for p in (first, second)
    ]
    assert locks[0] == locks[1]
    assert "Installing the accepted versions" in space.kubectl("logs", second, "-c", "install")


def test_a_running_server_cannot_reach_the_index_or_find_the_installer_s_ticket(space):
    name = next(iter(space.pods("time")))
    found = space.kubectl("exec", name, "-c", "server", "--", "sh", "-c", "cat /proc/*/environ; ls /toolfleet")
    assert "TOOLFLEET_INSTALL" not in found and "lock" not in found.split()
    dial = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])), 1)"
    node = space.pods("time")[name]["status"]["hostIP"]
    reach = lambda *where: space.kubectl("exec", name, "--", "python", "-c", dial, *where, check=False)
    assert reach("127.0.0.1", "18443").returncode == 0
    assert "timed out" in reach(node, "8099").stderr


def test_a_remote_server_moves_to_another_url_with_no_failed_call(space):
    space.start(pod("near", "python", "/code/web.py", "streamable-http", env={"KEY": KEY}), service("near", 80, 8000))
    (old,) = space.pods("remote")
    with space.load("remote", "has_key", callers=2, pause=0.1) as outcomes:
        space.patch("mcpserver/remote", url="http://near/mcp")
        space.kubectl("wait", "--for=delete", f"pod/{old}", "--timeout=60s")
        assert not failures(outcomes())
