"""Status tells the truth, and names the cause."""

import pytest

from tests.cluster.space import from_secret, probe, python_server, secret, server, until
from tests.invalid import INVALID

BROKEN = {
    "pull": ("ImagePullFailed", "localhost/missing:1"),
    "entrypoint": ("ImagePullFailed", "set spec.command"),
    "crash": ("ServerCrashed", "3"),
    "typo": ("CommandNotFound", "kubectl logs"),
    "secret": ("MissingSecret", "absent does not exist"),
    "install": ("InstallFailed", "-c install"),
    "unpinned": ("ServerCrashed", "kubectl logs"),
    "root": ("NotAllowed", "sandbox.allowRoot"),
    "taken": ("NameTaken", "taken-server"),
    "account": ("PodRefused", "nobody"),
    "stdio": ("WrongTransport", "spec.transport"),
    "shape": ("InvalidSpec", "form"),
    "rejected": ("Rejected", "tolerations"),
    "transport": ("WrongTransport", "sse"),
}


@pytest.fixture(scope="module", autouse=True)
def fleet(space):
    taken = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "taken-server"}}
    space.apply(
        taken | {"spec": {"ports": [{"port": 1}]}},
        server("pull", image="localhost/missing:1", command=["serve"]),
        server("entrypoint", image="localhost/missing:1"),
        python_server("crash", "-c", "import sys; print('no licence', file=sys.stderr); sys.exit(3)"),
        server("typo", image="busybox:stable", command=["no-such-program"]),
        probe("secret", env=[from_secret("SUFFIX", "absent", "key")]),
        server("install", uvx={"package": "mcp-server-time==0.0.0.1"}),
        server("unpinned", uvx={"package": "mcp-server-sqlite"}),
        probe("root", sandbox={"runAsUser": 0}),
        probe("taken"),
        probe("stdio", transport="http", port=8000),
        probe("shape", volumes=[{"name": "v", "projected": {"sources": ["text"]}}]),
        probe("rejected", tolerations=[{"operator": "Sometimes"}]),
        probe("account", serviceAccountName="nobody"),
        python_server("transport", "/code/web.py", "sse", transport="http", port=8000, path="/sse"),
        probe("hog", resources={"limits": {"memory": "96Mi"}}),
        probe("neighbour"),
        python_server("frozen", "/code/web.py", "streamable-http", transport="http", port=8000),
    )
    space.ready("mcpserver/frozen")
    space.rpc("frozen", "tools/call", {"name": "freeze"})  # now, since noticing takes a minute


@pytest.mark.parametrize(("manifest", "field"), INVALID)
def test_apply_refuses_an_invalid_resource_and_names_the_field(space, manifest, field):
    done = space.apply(manifest, check=False)
    assert done.returncode and field in done.stderr


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_server_says_why(space, name):
    reason, hint = BROKEN[name]
    assert hint in space.stalled(f"mcpserver/{name}", reason)
    assert space.condition(f"mcpserver/{name}", "Ready")["status"] == "False"
    until(lambda: ("Warning", reason) in [(event["type"], event["reason"]) for event in space.events(name)])


def test_the_command_in_the_message_shows_the_server_s_log(space):
    command = space.stalled("mcpserver/crash", "ServerCrashed").split("`")[-2].split()
    assert "no licence" in space.kubectl(*command[1:])


def test_an_object_of_the_same_name_is_left_alone(space):
    space.stalled("mcpserver/taken", "NameTaken")
    assert "ownerReferences" not in space.get("service", "taken-server")["metadata"]


def test_a_server_starts_once_its_secret_exists(space):
    space.apply(secret("absent", key="!"))
    space.ready("mcpserver/secret")
    assert space.call("secret", "echo", text="hi") == "hi!"


def test_a_server_that_eats_memory_is_killed_and_its_neighbour_is_unharmed(space):
    space.ready("mcpserver/hog", "mcpserver/neighbour")
    before = space.shell("neighbour", "echo $PPID")
    assert "error" in space.rpc("hog", "tools/call", {"name": "eat", "arguments": {}})["body"]
    until(lambda: "out of memory" in space.status("mcpserver/hog").get("lastFailure", ""))
    assert space.shell("neighbour", "echo $PPID") == before
    assert until(lambda: space.call("hog", "echo", text="back")) == "back"


def test_a_hung_http_server_is_restarted(space):
    def restarts():
        (found,) = space.pods("frozen").values()
        return {container["name"]: container["restartCount"] for container in found["status"]["containerStatuses"]}

    until(lambda: restarts() == {"gateway": 0, "server": 1}, timeout=150)
    assert until(lambda: space.call("frozen", "add", a=1, b=2)) == "3"
