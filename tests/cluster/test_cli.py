"""The command against a cluster, and the examples that are too slow for the quick suite. The models are scripted."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import Client, StdioServerParameters

from tests.cli.harness import COMMAND, ROOT, script, toolfleet
from tests.cluster.space import agent, from_secret, kubectl, probe, python_server, secret, tool, until
from tests.interop.installs import python_with
from tests.servers.model import scripted_model
from tests.support import eventually
from toolfleet_cli.tunnels import PATIENCE

EXAMPLES = ROOT / "examples"
CRASH = "import os, sys; sys.exit('no disk for ' + os.environ['KEY'] + ' at db://me:horse@host')"
HELLO = json.dumps({"text": "hello"})


@pytest.fixture(scope="module")
def command(space):
    # These come up, fall asleep or fail while the first tests run.
    space.apply(
        probe("sleepy", autoscale={"min": 0, "max": 1, "idleAfter": "10s"}, access=[]),
        secret("keys", disk="open-sesame"),
        python_server("broken", "-c", CRASH, env=[from_secret("KEY", "keys", "disk")]),
    )
    space.kubectl("apply", "--server-side", "-f", str(EXAMPLES / "two-versions"))
    space.start_model()
    space.start(
        probe(
            "one",
            [tool("query", ["sql"], sql="string"), tool("legacy")],
            access=[{"serviceAccount": "tester", "tools": ["echo"]}],
        ),
        agent("clerk", {"server": "one", "allow": ["echo", "query"]}),
    )
    return lambda *arguments, **options: toolfleet(*arguments, "-n", space.name, **options)


def test_tools_call_and_ask_work_with_no_set_up(command):
    def ask():
        done = command("ask", "clerk", script({"call": "echo", "with": {"text": "hi"}}, {"say": "It says {last}."}))
        assert done.stdout == "It says hi.\n", done
        return done

    assert "query" in [found["name"] for found in json.loads(command("tools", "-o", "json").stdout)]
    assert command("call", "one", "echo", HELLO).stdout == "hello\n"
    assert "-> one/echo" in until(ask).stderr  # the model's Service and the network rules may lag behind Ready


def test_mistakes_exit_with_1_and_a_hint(space, command):
    for arguments, said in [(["on", "echo"], "Did you mean one?"), (["one", "query"], "sql")]:
        done = command("call", *arguments)
        assert (done.returncode, said in done.stderr) == (1, True), done.stderr
    assert f"in namespace {space.name}. Did you mean clerk?" in command("status", "clerc").stderr
    for listing in ("status", "tools"):
        done = toolfleet(listing, "-n", "absent", "-o", "json")
        assert (done.returncode, done.stdout, done.stderr) == (1, "", "Error: There is no namespace absent.\n")


def test_another_account_sees_and_calls_only_its_tools(command):
    account = ("--service-account", "tester")
    assert [found["name"] for found in json.loads(command("tools", "-o", "json", *account).stdout)] == ["echo"]
    assert command("call", "one", "echo", HELLO, *account).stdout == "hello\n"
    assert command("call", "one", "where", *account).returncode == 1


def test_the_documented_rights_are_enough_and_a_missing_one_is_named(space, command, tmp_path):
    def call():
        return command("call", "one", "echo", HELLO, "--kubeconfig", tmp_path / "config")

    def grant(name, *rule):
        space.kubectl("create", "role", name, *rule)
        space.kubectl("create", "rolebinding", name, f"--role={name}", f"--serviceaccount={space.name}:tester")

    config = json.loads(kubectl("config", "view", "--minify", "--flatten", "-o", "json"))
    config["users"][0]["user"] = {"token": space.kubectl("create", "token", "tester").strip()}
    config["contexts"][0]["context"]["namespace"] = space.name
    (tmp_path / "config").write_text(json.dumps(config))
    grant("list", "--verb=get,list", "--resource=configmaps")
    until(lambda: "query" in command("tools", "--kubeconfig", tmp_path / "config").stdout)
    grant("read", "--verb=get,list", "--resource=pods,mcpservers")
    until(lambda: "right to create pods/portforward" in call().stderr)
    grant("forward", "--verb=create", "--resource=pods/portforward")
    until(lambda: "right to create serviceaccounts/token" in call().stderr)
    grant("token", "--verb=create", "--resource=serviceaccounts/token", "--resource-name=toolfleet.cli")
    until(lambda: call().stdout == "hello\n")
    assert f"in namespace {space.name}." in toolfleet("tools", "absent", "--kubeconfig", tmp_path / "config").stderr


def test_listing_lets_a_server_sleep_and_a_call_wakes_it(space, command):
    space.ready("mcpserver/sleepy")
    until(lambda: not space.pods("sleepy"))
    assert "echo" in command("tools", "sleepy").stdout and not space.pods("sleepy")
    assert command("call", "sleepy", "echo", HELLO).stdout == "hello\n"


def test_a_broken_server_is_named_in_a_listing_explained_by_status_and_fails_a_call_at_once(space, command):
    def status():
        shown = command("status").stdout
        assert "used by clerk" in shown and "no disk" in shown, shown
        return shown

    space.stalled("mcpserver/broken", "ServerCrashed")
    listed = command("tools")
    assert (listed.returncode, "MCPServer broken has published no tools yet." in listed.stderr) == (0, True)
    shown = until(status)
    assert "MCPServer broken\n  Cause:" in shown and "  Fix:   Correct what the log shows" in shown
    assert "no disk for [redacted] at db://[redacted]@host" in shown and "open-sesame" not in shown
    refused = command("call", "broken", "echo", timeout=PATIENCE / 2)
    assert f"`toolfleet status broken --namespace={space.name}`" in refused.stderr
    space.kubectl("delete", "mcpserver/broken")


def test_approve_releases_the_held_revision(space, command):
    assert "no held revision" in command("approve", "one").stderr
    space.apply(probe("one", [tool("query", ["sql", "limit"], sql="string", limit="integer")]))
    space.stalled("mcpserver/one", "UpgradeHeld")
    digest = space.status("mcpserver/one")["held"]["digest"]
    assert f"toolfleet approve one --digest={digest} --namespace={space.name}" in command("status", "one").stdout
    held = {found["name"]: found.get("held") for found in json.loads(command("tools", "one", "-o", "json").stdout)}
    assert (held["legacy"], held["echo"]) == (["the tool was removed"], None)
    assert command("approve", "one", "--digest", "stale").returncode == 1
    assert "limit is now required" in command("approve", "one").stderr
    until(lambda: "limit" in space.registry("one")["query"]["inputSchema"]["required"])


async def test_connect_follows_the_registry_and_outlives_a_pod(space, command):
    async def heard(message):
        notices.append(message)

    async def listed(name="added__where"):
        return notices and name in [found.name for found in (await client.list_tools()).tools]

    async def where():
        result = await client.call_tool("added__where", {})
        assert not result.is_error, result
        return result.content[0].text

    notices = []
    bridge = StdioServerParameters(command=COMMAND[0], args=["connect", "-n", space.name], env=dict(os.environ))
    async with Client(bridge, mode="legacy", message_handler=heard) as client:
        await client.list_tools()
        space.start(probe("added"))
        await eventually(listed, 60)
        first = await where()
        space.kubectl("delete", "pod", *space.pods("added"))
        assert await where() != first
        space.start(probe("added", [tool("fresh")]))
        await eventually(lambda: listed("added__fresh"), 60)
        assert not (await client.call_tool("added__fresh", {})).is_error


def test_the_api_server_accepts_every_example(space):
    options = ("--dry-run=server", "--server-side", "--force-conflicts")
    for name in sorted({file.parent.name for file in EXAMPLES.glob("*/*.yaml")}):
        done = space.kubectl("apply", *options, "-f", str(EXAMPLES / name), check=False)
        assert (done.returncode, done.stderr) == (0, ""), name


def test_two_versions_serve_side_by_side(space, command, tmp_path):
    space.ready("mcpserver/greeter-v1", "mcpserver/greeter-v2")
    assert command("call", "greeter-v1", "greet", '{"name": "Ada"}').stdout == "Hello, Ada.\n"
    assert command("call", "greeter-v2", "greet", '{"names": ["A", "B"]}').stdout == "Hello, A and B.\n"
    for name in ("greeter-v1", "greeter-v2"):
        (tmp_path / name).write_text(command("tools", name, "-o", "json").stdout)
    assert "name was removed" in toolfleet("diff", tmp_path / "greeter-v1", tmp_path / "greeter-v2").stdout
    space.kubectl("delete", "-f", str(EXAMPLES / "two-versions"), "--wait=false")


def test_a_langgraph_agent_uses_the_fleet(space, command):
    programs = python_with("langgraph-example", "langchain", "langchain-mcp-adapters", "langchain-openai", "mcp<2")
    question = script({"call": "echo", "with": {"text": "hi"}}, {"say": "It says {last}."})
    with scripted_model() as model:
        env = os.environ | {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none"}
        example = [programs / "python", EXAMPLES / "langgraph/graph.py", question, "-n", space.name, "one"]
        assert subprocess.check_output(example, env=env, text=True) == "It says hi.\n"


def test_the_demo_shows_its_three_runs_locally_and_on_the_cluster(space):
    def demo(where):
        command = [sys.executable, ROOT / "hack/demo", where, "--namespace", namespace]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"MODEL": ""})

    namespace = f"{space.name}-demo"
    try:
        with ThreadPoolExecutor() as pool:
            runs = list(pool.map(demo, ["--local", "--no-setup"]))
    finally:
        kubectl("delete", "namespace", namespace, "--ignore-not-found", "--wait=false")
    for done in runs:
        assert done.returncode == 0, done
        for said in ("SCRIPT", "In stock: Item B: 0.", "Subject: Low stock", "\nItem B: 0; Item D: 5", "Item A: 50"):
            assert said in done.stdout, done
        assert 'near "SELEC": syntax error' in done.stderr and "Traceback" not in done.stdout, done
