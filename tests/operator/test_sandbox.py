import pytest

from tests.fleet import server, site
from toolfleet_api import egress
from toolfleet_api.pod import Resources
from toolfleet_operator import routes, sandbox
from toolfleet_operator.build import containers, server_pod
from toolfleet_operator.images import Image
from toolfleet_operator.revisions import Revision
from toolfleet_operator.settings import SandboxSettings

SITE = site()
OWN = "toolfleet.server.stock"


@pytest.mark.parametrize(
    ("spec", "allowance"),
    [
        ({"sandbox": {"runAsUser": 0}}, {"allow_root": True}),
        ({"sandbox": {"writableRoot": True}}, {"allow_writable_root": True}),
        ({"sandbox": {"runtimeClassName": "runc"}}, {"allow_runtime_classes": ("runc",)}),
        ({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}, {"allow_host_path": True}),
        ({"podLabels": {"open": "yes"}}, {"allow_pod_metadata": ("op*",)}),
    ],
)
def test_only_the_chart_lifts_the_sandbox(spec, allowance):
    assert list(sandbox.violations(server(**spec), SandboxSettings(runtime_class_name="gvisor")))
    assert not list(sandbox.violations(server(**spec), SandboxSettings(runtime_class_name="gvisor", **allowance)))


@pytest.mark.parametrize(
    "spec",
    [
        {"envFrom": [{"secretRef": {"name": OWN}}]},
        {"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": OWN, "key": "k", "optional": True}}}]},
        {"url": "https://a.test", "headers": [{"name": "a", "secretKeyRef": {"name": OWN, "key": "tls.pem"}}]},
        {"volumes": [{"name": "v", "secret": {"secretName": OWN}}]},
        {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "toolfleet.agent.clerk"}}]},
        {"volumeMounts": [{"name": "toolfleet-config", "mountPath": "/c"}]},
        {"serviceAccountName": "toolfleet.cli"},
        {"podLabels": {"toolfleet.dev/agent": "clerk"}},
    ],
)
def test_nothing_opens_toolfleet_s_own_objects(spec):
    assert list(sandbox.violations(server(**spec), SandboxSettings(allow_pod_metadata=("*",))))


def opened(entry, address):
    ways = routes.Ways()
    ways.add(egress.parse(entry, "a", "cluster.local"), site(cluster_networks=("203.0.113.0/24",)), lambda _: None)
    blocks = [peer["ipBlock"] for peer in ways.rules[0]["to"]]
    return any(egress.within(address, [b["cidr"]]) and not egress.within(address, b.get("except", [])) for b in blocks)


def test_wide_entries_leave_out_the_node_and_internet_leaves_out_the_cluster():
    assert opened("internet", "198.51.100.1") and opened("internet", "2001:db8::1")
    assert not any(opened("internet", a) for a in ("169.254.169.254", "10.0.0.1", "203.0.113.1", "fd00::1"))
    assert opened("0.0.0.0/0:*", "10.0.0.1") and not opened("0.0.0.0/0:*", "169.254.169.254")
    assert opened("169.254.169.254:80", "169.254.169.254")


def pod(resource, image=None):
    return server_pod.template(resource, Revision(source={}, image=image or Image()), SITE.settings, "", False)["spec"]


@pytest.mark.parametrize(
    ("spec", "runs"),
    [({}, ["serve", "$$(A)"]), ({"args": ["x"]}, ["serve", "x"]), ({"command": ["own"]}, ["own"])],
)
def test_command_and_args_override_the_image_as_in_a_pod(spec, runs):
    container = pod(server(**spec), Image(pinned="stock:1@sha256:0", entrypoint=("serve",), cmd=("$(A)",)))[
        "containers"
    ][1]
    assert container["command"][3:] + container["args"] == runs
    assert container["image"] == "stock:1@sha256:0"


def test_the_installer_sees_only_the_variables_of_package_tools():
    env = [{"name": "API_KEY", "value": "1"}, {"name": "UV_PRERELEASE", "value": "allow"}]
    spec = pod(server(uvx={"package": "a"}, env=env, sandbox={"runtimeClassName": "gvisor"}))
    assert [var["name"] for var in spec["initContainers"][0]["env"]] == ["UV_PRERELEASE", "HOME", "TOOLFLEET_INSTALL"]
    assert spec["runtimeClassName"] == "gvisor"


def test_defaults_never_put_a_request_above_its_limit():
    defaults = {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}}
    merged = containers.resources(Resources(requests={"cpu": 2}, limits={"memory": "32Mi"}), defaults)
    assert merged == {"requests": {"cpu": "2", "memory": "32Mi"}, "limits": {"cpu": "2", "memory": "32Mi"}}
