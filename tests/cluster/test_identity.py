"""Each refusal, beside the allowed case that works."""

import base64
import json
import time

import jwt
import pytest

from tests.cluster.space import TESTER, agent, from_secret, kubectl, leader, pod, probe, secret, server, service, until
from tests.keys import Issuer
from toolfleet_api.config import AgentConfig, unpack
from toolfleet_runtime import tokens

PLANTED = "planted-5be1c07a"
ECHO = {"name": "echo", "arguments": {"text": "hi"}}


@pytest.fixture(scope="module", autouse=True)
def fleet(space):
    space.start_model()
    model = {"name": "m", "baseURL": "http://model:8000/v1", "apiKeySecretRef": {"name": "planted", "key": "key"}}
    narrow = {"serviceAccount": "default", "tools": ["echo"]}
    space.start(
        secret("planted", key=PLANTED),
        probe("vault", env=[from_secret("KEY", "planted", "key")], access=[*TESTER, narrow]),
        probe("side", automountServiceAccountToken=True, sandbox={"egress": ["kubernetes"]}),
        agent(
            "granted",
            {"server": "vault", "allow": ["echo", "where"]},
            {"server": "side", "allow": ["echo"]},
            model=model,
        ),
        agent("outsider", {"server": "side", "allow": ["echo"]}),
    )


def token_of(space, name, target, lifetime=60, posing_as=None):
    """A token as the Agent's pod signs it."""
    files = space.get("secret", f"toolfleet.agent.{name}")["data"]
    packed = next(content for key, content in files.items() if key.endswith(".json.gz"))
    key = tokens.private_key(unpack(base64.b64decode(packed), AgentConfig).signing_key)
    caller = f"agent:{space.name}/{posing_as or name}"
    claims = {"iss": caller, "sub": caller, "aud": space.door(target)["url"], "exp": int(time.time()) + lifetime}
    return jwt.encode(claims, key, tokens.ALGORITHM)


def status_with(space, token, name="vault"):
    return space.rpc(name, "tools/call", ECHO, token=token)["status"]


def test_only_a_live_token_of_a_granted_caller_for_this_server_is_taken(space):
    assert status_with(space, token_of(space, "granted", "vault")) == 200
    assert status_with(space, None) == 401
    assert status_with(space, token_of(space, "granted", "vault", lifetime=-60)) == 401
    assert status_with(space, token_of(space, "outsider", "vault")) == 401
    assert status_with(space, token_of(space, "outsider", "vault", posing_as="granted")) == 401
    assert status_with(space, token_of(space, "granted", "side"), "side") == 200
    assert status_with(space, token_of(space, "granted", "side")) == 401


def test_a_service_account_needs_an_entry_and_the_right_audience(space):
    assert status_with(space, space.token(space.door("vault")["url"], "default")) == 200
    assert status_with(space, space.token(space.door("side")["url"], "default"), "side") == 403
    assert status_with(space, space.kubectl("create", "token", "default").strip()) == 401


def test_an_agent_takes_only_its_own_callers(space):
    door = space.door("agent/granted")
    ask = lambda token: space.remote(
        "request", **door | {"url": f"{door['url']}/v1/models", "token": token}, method=None, params=None
    )
    assert [ask(token)[0]["status"] for token in (door["token"], None, space.door("vault")["token"])] == [200, 401, 401]


def test_a_caller_lists_and_uses_only_what_it_is_granted(space):
    token = token_of(space, "granted", "vault")
    listed = lambda section, **given: space.rpc("vault", f"{section}/list", {}, **given)["body"]["result"][section]
    assert [tool["name"] for tool in listed("tools", token=token)] == ["echo", "where"]
    assert listed("resources") and not listed("resources", token=token)
    assert listed("prompts") and not listed("prompts", token=token)
    assert (
        "error"
        in space.rpc("vault", "tools/call", {"name": "shell", "arguments": {"line": "true"}}, token=token)["body"]
    )
    assert "error" in space.rpc("vault", "resources/read", {"uri": "probe://notes"}, token=token)["body"]
    assert "result" in space.rpc("vault", "resources/read", {"uri": "probe://notes"})["body"]


def test_removing_a_tool_revokes_it_with_no_restart(space):
    token, pods = token_of(space, "granted", "vault"), space.pods("vault").keys()
    where = lambda: space.rpc("vault", "tools/call", {"name": "where", "arguments": {}}, token=token)["body"]
    assert "result" in where()
    space.patch("agent/granted", tools=[{"server": "vault", "allow": ["echo"]}])
    until(lambda: "error" in where(), timeout=15)  # the kubelet alone would take a minute
    assert status_with(space, token) == 200
    assert space.pods("vault").keys() == pods


def test_a_stranger_pod_reaches_neither_port_and_an_ingress_controller_does(space, elsewhere):
    (address,) = (found["status"]["podIP"] for found in space.pods("side").values())
    assert space.remote("dial", host=address, port=18443)
    assert not space.remote("dial", host=address, port=19090)
    assert not elsewhere.remote("dial", host=address, port=18443)
    space.patch("mcpserver/side", expose={"url": "https://mcp.outside.test/mcp", "fromNamespace": elsewhere.name})
    until(lambda: elsewhere.remote("dial", host=address, port=18443))


def test_use_across_namespaces_needs_consent_and_stays_within_it(space, elsewhere):
    elsewhere.start_model()
    elsewhere.apply(agent("visitor", {"server": f"{space.name}/vault", "allow": ["*"]}))
    until(lambda: elsewhere.condition("agent/visitor", "Ready").get("reason") == "NoConsent")
    space.patch("mcpserver/vault", access=[*TESTER, {"agent": f"{elsewhere.name}/visitor", "tools": ["echo"]}])
    elsewhere.ready("agent/visitor")
    assert elsewhere.status("agent/visitor")["tools"] == [f"{space.name}/vault/echo"]
    assert elsewhere.ask("visitor", {"call": "echo", "with": {"text": "across"}}, {"say": "{last}"}) == "across"


def test_people_sign_in_through_an_issuer_with_a_private_ca(space):
    issuer = Issuer(f"https://issuer.{space.name}.svc:8443")
    env = {"ISSUER": issuer.url, "JWKS": json.dumps(issuer.jwks), "PEM": issuer.tls_pem, "PORT": "8443"}
    people = {"oidc": {"issuer": issuer.url, "groups": ["ops"]}, "tools": ["echo"]}
    space.start(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "issuer"}, "data": {"ca": issuer.ca}},
        pod("issuer", "python", "/code/issuer.py", env=env),
        service("issuer", 8443),
        probe("people", access=[*TESTER, people], caBundleRef={"name": "issuer", "key": "ca"}),
    )
    door = space.door("people")
    until(lambda: status_with(space, issuer.token(door["url"], groups=["ops"]), "people") == 200)
    assert status_with(space, issuer.token(door["url"], groups=["sales"]), "people") == 403
    metadata = space.rpc("people", "tools/list", {}, token=None)["headers"]["www-authenticate"].split('"')[1]
    (found,) = space.remote("request", **door | {"url": metadata, "token": None}, method=None, params=None)
    assert found["body"]["authorization_servers"] == [issuer.url] and found["body"]["resource"] == door["url"]


def test_the_server_s_container_is_sandboxed_and_sees_nothing_of_the_gateway(space):
    assert space.shell("vault", "touch /tmp/a ~/a")[0] == 0
    assert "Read-only" in space.shell("vault", "touch /var/tmp/a")[1]
    status = dict(
        line.split(":\t") for line in space.shell("vault", "grep -E '^(Cap|Sec|NoN)' /proc/self/status")[1].splitlines()
    )
    assert (int(status["CapBnd"], 16), status["Seccomp"], status["NoNewPrivs"]) == (0, "2", "1")
    assert space.shell("vault", "ls /toolfleet")[1] == "run"
    assert "toolfleet_gateway" not in space.shell("vault", "cat /proc/[0-9]*/cmdline")[1]
    for found in space.pods("vault").values():
        assert all(c["resources"]["limits"].keys() == {"cpu", "memory"} for c in found["spec"]["containers"])


def test_an_api_token_goes_only_where_it_is_asked_for(space):
    listing, (name,) = "ls /var/run/secrets/kubernetes.io/serviceaccount/token", space.pods("side")
    assert space.shell("side", listing)[0] == 0
    assert space.shell("vault", listing)[0] != 0
    assert space.kubectl("exec", name, "-c", "gateway", "--", "sh", "-c", listing, check=False).returncode != 0
    dial = "python -c \"import socket; socket.create_connection(('kubernetes.default.svc', 443), 2)\""
    assert (space.shell("side", dial)[0], space.shell("vault", dial)[0]) == (0, 1)


def test_no_spec_can_mount_a_gateway_s_secret(space):
    stolen = {"projected": {"sources": [{"secret": {"name": "toolfleet.server.vault"}}]}}
    space.apply(probe("thief", volumes=[{"name": "v"} | stolen], volumeMounts=[{"name": "v", "mountPath": "/v"}]))
    assert "toolfleet's own" in space.stalled("mcpserver/thief", "NotAllowed")
    assert not space.pods("thief")


def test_every_call_and_refusal_is_audited(space):
    (name,) = space.pods("vault")
    space.call("vault", "echo", text="private words")
    status_with(space, None)

    def audited():
        text = space.kubectl("logs", name, "-c", "gateway")
        lines = [json.loads(line) for line in text.splitlines()]
        assert "private words" not in text and "outcome" in lines[-1] and lines[-1]["outcome"] != "ok"
        return [line for line in lines if line.get("tool") == "echo" and line["outcome"] == "ok"][-1]

    assert until(audited)["caller"] == f"serviceaccount:{space.name}/tester"


def test_a_planted_secret_shows_nowhere(space):
    header = {"name": "Authorization", "secretKeyRef": {"name": "planted", "key": "key"}}
    space.apply(server("refused", url="http://model:8000/mcp", headers=[header]))
    until(lambda: space.condition("mcpserver/refused", "Stalled").get("status") == "True")
    assert space.shell("vault", "echo $KEY")[1] == PLANTED
    with pytest.raises(AssertionError, match="502"):
        space.ask("granted", {"fail": 401})  # the model's error quotes the key
    seen = space.kubectl("get", "toolfleet,events,configmaps,deployments,pods,controllerrevisions", "-o", "json")
    seen += space.kubectl("logs", "-l", "toolfleet.dev/managed", "--all-containers", "--tail=-1")
    seen += kubectl("-n", "toolfleet", "logs", leader())
    assert PLANTED not in seen and base64.b64encode(PLANTED.encode()).decode() not in seen
