"""Other ways to install: listed namespaces, no TLS, the user's own CA, and a cluster that ignores NetworkPolicy."""

import json

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.cluster.space import ROOT, helm_upgrade, kubectl, probe, run, secret, until
from tests.keys import keyring


@pytest.fixture(scope="module", autouse=True)
def restored():
    values = run("helm", "get", "values", "toolfleet", "-n", "toolfleet", "-o", "json")
    yield
    chart = str(ROOT / "charts/toolfleet")
    run("helm", "upgrade", "toolfleet", chart, "-n", "toolfleet", "--reset-values", "--wait", "-f", "-", stdin=values)


def test_a_user_is_told_when_policy_is_not_enforced(space):
    """A policy that opens the canary port looks to the operator like no enforcement."""
    space.apply(probe("idle", replicas=0))
    policy = {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "open"},
        "spec": {"podSelector": {}, "ingress": [{}]},
    }
    assert "warnings" not in until(lambda: (status := space.status("mcpserver/idle")).get("url") and status)
    kubectl("-n", "toolfleet", "apply", "-f", "-", stdin=json.dumps(policy))
    try:
        until(lambda: "does not enforce" in "".join(space.status("mcpserver/idle").get("warnings", [])))
    finally:
        kubectl("-n", "toolfleet", "delete", "networkpolicy", "open")


def test_listed_namespaces_with_the_user_s_own_ca_and_an_upgraded_crd(space, elsewhere):
    ca = keyring().authority
    pem = ca.certificate.public_bytes(Encoding.PEM).decode()
    key = ca.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    kubectl("-n", "toolfleet", "apply", "-f", "-", stdin=json.dumps(secret("own", **{"tls.crt": pem, "tls.key": key})))
    short_names = lambda: kubectl("get", "crd", "agents.toolfleet.dev", "-o", "jsonpath={.spec.names.shortNames}")
    older = json.dumps([{"op": "remove", "path": "/spec/names/shortNames"}])
    kubectl("patch", "crd", "agents.toolfleet.dev", "--type=json", "--patch", older)
    helm_upgrade(f"namespaces={{{space.name}}}", "tls.caSecret=own")
    assert short_names() == '["tfa"]'

    until(lambda: space.get("configmap", "toolfleet.ca")["data"]["ca.crt"] == pem)
    elsewhere.apply(probe("unwatched"))
    space.start(probe("watched"))
    assert space.rpc("watched", "tools/list", {}, ca=pem)["status"] == 200
    assert elsewhere.get("mcpserver/unwatched")["status"] == {"observedGeneration": -1}
    account = "--as=system:serviceaccount:toolfleet:toolfleet-operator"
    may = [one.kubectl("auth", "can-i", "list", "secrets", account, check=False).stdout for one in (space, elsewhere)]
    assert may == ["yes\n", "no\n"]


def test_without_tls_callers_still_need_tokens(space):
    helm_upgrade("tls.enabled=false")
    until(lambda: space.status("mcpserver/watched")["url"].startswith("http://"))
    space.ready("mcpserver/watched")
    for _ in range(10):  # each on a new connection, and none may find the pod that still speaks TLS
        assert space.call("watched", "echo", text="plain") == "plain"
    assert space.rpc("watched", "tools/list", {}, token=None)["status"] == 401
