"""No call fails under steady load, whatever happens around the server. These tests change the installation."""

import json

import pytest

from tests.cluster.space import (
    ROOT,
    failures,
    from_secret,
    helm_upgrade,
    kubectl,
    leader,
    operator_metrics,
    operator_writes,
    pod,
    probe,
    run,
    secret,
    tool,
    until,
)

NAME = "mcpserver/steady"
PORT = 19876


def steady(*tools, **spec):
    egress = {"egress": [f"api.outside.test:{PORT}"]}
    return probe("steady", tools, env=[from_secret("SUFFIX", "suffix", "key")], sandbox=egress, **spec)


@pytest.fixture(scope="module")
def load(space, elsewhere):
    elsewhere.apply(pod("web", "python", "-m", "http.server", str(PORT), "-d", "/code", hostNetwork=True))
    space.start(secret("suffix", key="1"), steady(tool("query")))
    with space.load("steady") as outcomes:
        yield outcomes


@pytest.fixture(autouse=True)
def no_failed_call(space, load):
    yield
    until(lambda: len(space.get("pods", "-l", "toolfleet.dev/server=steady")["items"]) == len(space.pods("steady")))
    assert not failures(load())


def replaced(space, old):
    until(lambda: (pods := space.pods("steady")) and not pods.keys() & old, timeout=120)
    space.kubectl("rollout", "status", "deployment/steady-server", "--timeout=60s")


def test_scale_up_and_load_spreads_over_kept_connections(space, load):
    space.kubectl("scale", NAME, "--replicas=3")
    space.ready(NAME)
    seen = {}
    until(lambda: seen.update(load()) or len(seen) > 1, timeout=90)
    assert not failures(seen)


def test_scale_down(space):
    space.kubectl("scale", NAME, "--replicas=1")
    space.ready(NAME)


def test_rolling_upgrade(space):
    old = space.pods("steady").keys()
    space.start(steady(tool("query"), tool("more"), replicas=1))
    replaced(space, old)


def test_held_upgrade(space):
    space.apply(steady(replicas=1))
    space.stalled(NAME, "UpgradeHeld")
    space.start(steady(tool("query"), tool("more"), replicas=2))


def test_eviction(space):
    name = next(iter(space.pods("steady")))
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
    until(
        lambda: kubectl(
            "create", "--raw", f"/api/v1/namespaces/{space.name}/pods/{name}/eviction", "-f", "-", stdin=eviction
        )
    )
    replaced(space, {name})


def test_secret_rotation(space):
    old = space.pods("steady").keys()
    space.apply(secret("suffix", key="2"))
    replaced(space, old)


def test_key_rotation(space):
    """The load goes on with the CA bundle that it read before."""
    pods = space.pods("steady")
    presented = lambda: {space.remote("certificate", host=p["status"]["podIP"], port=18443) for p in pods.values()}
    before = until(presented)
    kubectl("-n", "toolfleet", "annotate", "secret", "toolfleet.keys", "toolfleet.dev/rotate=now")
    until(lambda: not presented() & before)
    until(lambda: space.condition(NAME, "Reconciling")["status"] == "False")
    assert space.call("steady", "where") in pods.keys() == space.pods("steady").keys()


def test_the_standby_takes_over_from_a_killed_operator_and_writes_nothing(space):
    old = leader()
    kubectl("-n", "toolfleet", "delete", "pod", old, "--force", "--grace-period=0")
    until(lambda: leader() not in (old, ""))
    before = space.get(NAME)["metadata"]["resourceVersion"], space.pods("steady").keys()
    until(
        lambda: (
            operator_metrics().get('toolfleet_operator_reconcile_seconds_count{kind="MCPServer",outcome="ok"}', 0) > 1
        )
    )
    assert (space.get(NAME)["metadata"]["resourceVersion"], space.pods("steady").keys()) == before
    assert operator_writes() < 5  # other tests' namespaces may still be going away


def test_helm_upgrade_rolls_a_few_at_a_time(space):
    others = [f"other-{n}" for n in range(2)]
    space.start(*map(probe, others))
    old, most = space.pods("steady").keys(), 0
    helm_upgrade(f"workloads.podAnnotations.test={space.name}", "workloads.concurrentUpgrades=1")

    def upgraded():
        nonlocal most
        found = space.get("deployments")["items"]
        moved = [d for d in found if d["spec"]["template"]["metadata"]["annotations"].get("test") == space.name]
        most = max(most, sum(d["status"].get("replicas") != d["status"].get("updatedReplicas") for d in moved))
        return len(moved) == len(found)

    until(upgraded, timeout=240)
    replaced(space, old)
    assert most == 1
    space.kubectl("delete", "mcpservers", *others)


def test_uninstall_and_reinstall(space):
    values = run("helm", "get", "values", "toolfleet", "-n", "toolfleet", "-o", "json")
    run("helm", "uninstall", "toolfleet", "-n", "toolfleet", "--wait")
    try:
        until(lambda: not kubectl("-n", "toolfleet", "get", "pods", "-l", "app.kubernetes.io/name=toolfleet-operator"))
        victim, survivor = space.pods("steady")
        space.kubectl("delete", "pod", victim)
        replaced(space, {victim})
        line = f"python -c \"import urllib.request as u; print(u.urlopen('http://api.outside.test:{PORT}').status)\""
        assert space.shell("steady", line) == (0, "200")
    finally:
        chart = str(ROOT / "charts/toolfleet")
        run("helm", "install", "toolfleet", chart, "-n", "toolfleet", "--wait", "--values", "-", stdin=values)
    space.kubectl("scale", NAME, "--replicas=3")
    space.ready(NAME)
    assert survivor in space.pods("steady") and len(space.pods("steady")) == 3


def test_a_killed_server_process_fails_only_its_own_calls(space):
    """The load is another caller's, so it has another process."""
    door = space.door("steady")
    token = space.token(door["url"], "toolfleet.cli")
    assert "error" in space.rpc("steady", "tools/call", {"name": "die", "arguments": {}}, token=token)["body"]
    assert "result" in space.rpc("steady", "tools/call", {"name": "where", "arguments": {}}, token=token)["body"]
    until(lambda: "code 7" in space.status(NAME).get("lastFailure", ""))
