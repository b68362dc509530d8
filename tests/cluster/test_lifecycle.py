"""Repair, scaling, suspension, volumes and deletion."""

import json

import pytest

from tests.cluster.space import from_secret, operator_writes, probe, secret, until

NAME = "mcpserver/one"


@pytest.fixture(scope="module", autouse=True)
def fleet(space):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Mi"}}}
    data = {
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    space.start(
        secret("suffix", key="-1"),
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim},
        probe("one", env=[from_secret("SUFFIX", "suffix", "key")], resources={"limits": {"cpu": 0.5}}),
        probe("other"),
        probe("disk", replicas=2, **data),
    )
    untouched = space.pods("other").keys()
    yield
    assert space.pods("other").keys() == untouched


def test_the_operator_writes_nothing_at_rest(space):
    until(lambda: space.condition(NAME, "Reconciling")["status"] == "False")

    def quiet():
        before = operator_writes()
        for _ in range(5):
            space.call("one", "echo")
        return operator_writes() == before

    until(quiet)


@pytest.mark.parametrize(
    "child", ["service/one-server", "networkpolicy/one-server", "configmap/one-tools", "deployment/one-server"]
)
def test_a_deleted_child_comes_back(space, child):
    uid = space.get(child)["metadata"]["uid"]
    space.kubectl("delete", child, "--wait=false")
    until(lambda: space.get(child)["metadata"]["uid"] != uid)
    until(lambda: space.call("one", "echo"))


def test_edited_children_are_repaired_also_of_what_was_added(space):
    containers = lambda: space.get("deployment/one-server")["spec"]["template"]["spec"]["containers"]
    before = containers()
    extra = {"spec": {"template": {"spec": {"containers": [{"name": "extra", "image": "busybox:stable"}]}}}}
    space.kubectl("patch", "deployment/one-server", "--patch", json.dumps(extra))
    space.kubectl("scale", "deployment/one-server", "--replicas=3")
    space.patch("networkpolicy/one-server", egress=[{}])
    space.kubectl(
        "patch", "configmap/one-tools", "--patch", json.dumps({"data": {"tools.json": '{"tools": []}', "x": "y"}})
    )
    until(lambda: containers() == before and space.get("deployment/one-server")["spec"]["replicas"] == 1)
    until(lambda: {} not in space.get("networkpolicy/one-server")["spec"]["egress"])
    until(lambda: "echo" in space.registry("one") and "x" not in space.get("configmap/one-tools")["data"])


def test_a_changed_secret_rolls_the_pods(space):
    space.apply(secret("suffix", key="-2"))
    until(lambda: space.call("one", "echo", text="v") == "v-2")


def test_scale_and_suspend(space):
    space.kubectl("scale", NAME, "--replicas=2")
    space.ready(NAME)
    assert space.status(NAME)["readyReplicas"] == 2
    assert space.get("poddisruptionbudget/one-server")["spec"]["maxUnavailable"] == 1
    scale = json.loads(space.kubectl("get", NAME, "--subresource=scale", "-o", "json"))["status"]
    assert len(space.get("pods", "-l", scale["selector"])["items"]) >= scale["replicas"] == 2

    space.patch(NAME, suspend=True)
    until(lambda: space.condition(NAME, "Ready")["reason"] == "Suspended" and not space.pods("one"))
    assert "echo" in space.registry("one")
    space.patch(NAME, suspend=False, replicas=1, env=[{"name": "SUFFIX", "value": "-3"}])
    space.ready(NAME)
    assert space.call("one", "echo", text="v") == "v-3"


def test_a_server_with_a_read_write_once_volume_writes_to_it_and_never_runs_twice(space):
    assert space.shell("disk", "echo kept >/data/file")[0] == 0
    assert "Only one pod" in space.status("mcpserver/disk")["warnings"][0]
    (old,) = space.pods("disk")
    space.kubectl("delete", "pod", old, "--wait=false")

    most = 0

    def replaced():
        nonlocal most
        found = space.get("pods", "-l", "toolfleet.dev/server=disk")["items"]
        running = [pod["metadata"]["name"] for pod in found if pod["status"]["phase"] == "Running"]
        most = max(most, len(running))
        return running and old not in running

    until(replaced)
    assert most == 1
    assert until(lambda: space.shell("disk", "cat /data/file")) == (0, "kept")


def test_deleting_a_server_takes_its_children_but_not_the_user_s_volume(space):
    assert "finalizers" not in space.get("mcpserver/disk")["metadata"]
    space.kubectl("delete", "mcpserver/disk")
    kinds = "deployments,services,secrets,configmaps,networkpolicies,controllerrevisions"
    until(lambda: not space.get(kinds, "-l", "toolfleet.dev/server=disk")["items"])
    assert space.get("pvc/data")["status"]["phase"] == "Bound"
