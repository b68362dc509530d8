"""A pod reaches what `sandbox.egress` lists and nothing else. The node stands for a host outside the cluster."""

import json
import os
import secrets

import pytest

from tests.cluster.space import CODE, agent, kubectl, pod, probe, secret, server, service, until
from tests.keys import Issuer

PORT = 20000 + secrets.randbelow(2000) * 4  # on the node, where an earlier run's pods may linger
WEB, MODEL, SECURE, DATABASE = range(PORT, PORT + 4)
PYTHON = "python -c \"import urllib.request as u; print(u.urlopen('{}', timeout=2).status)\""
NODE = "node -e \"fetch('{}', {{signal: AbortSignal.timeout(4000)}}).then(r => console.log(r.status))\""


@pytest.fixture(scope="module", autouse=True)
def fleet(space, elsewhere):
    site = Issuer("https://secure.outside.test")
    env = {"ISSUER": site.url, "JWKS": "{}", "PEM": site.tls_pem, "PORT": str(SECURE)}
    elsewhere.start(
        pod("web", "python", "-m", "http.server", str(WEB), "-d", "/code", hostNetwork=True),
        pod("secure", "python", "/code/issuer.py", env=env, hostNetwork=True),
        pod("model", "python", "/code/model.py", str(MODEL), "0.0.0.0", hostNetwork=True),
        pod("inside", "python", "-m", "http.server", "8000", "-d", "/code"),
        service("inside", 80, 8000),
    )
    inside = elsewhere.get("pod/inside")["status"]["podIP"].replace(".", "-")
    names = [f"api.outside.test:{WEB}", f"*.wild.outside.test:{WEB}", f"secure.outside.test:{SECURE}"]
    space.start(
        probe("closed"),
        probe("names", env=[{"name": "CA", "value": site.ca}], sandbox={"egress": [*names, f"{inside}.ip.test:8000"]}),
        probe(
            "direct",
            sandbox={"egress": [f"{os.environ['TOOLFLEET_NODE_IP']}/32:{WEB}", f"service:{elsewhere.name}/inside"]},
        ),
        probe("internet", sandbox={"egress": ["internet"]}),
    )


def reaches(space, name, url, client=PYTHON):
    trust = 'echo "$CA" >/tmp/ca; export SSL_CERT_FILE=/tmp/ca NODE_EXTRA_CA_CERTS=/tmp/ca'
    return space.shell(name, f"{trust}; {client.format(url)}")[1].endswith("200")


@pytest.mark.parametrize("client", [PYTHON, NODE], ids=["python", "node"])
def test_listed_names_work_for_clients_that_know_no_proxy(space, client):
    assert reaches(space, "names", f"http://api.outside.test:{WEB}", client)
    assert reaches(space, "names", f"http://a.b.wild.outside.test:{WEB}", client)
    assert reaches(space, "names", f"https://secure.outside.test:{SECURE}", client)
    assert not reaches(space, "names", f"http://wild.outside.test:{WEB}", client)
    assert not reaches(space, "names", f"http://api.outside.test:{MODEL}/requests", client)


def test_a_listed_name_opens_neither_its_address_nor_the_proxy(space):
    assert not reaches(space, "names", f"http://{os.environ['TOOLFLEET_NODE_IP']}:{WEB}")
    proxy = json.loads(kubectl("-n", "toolfleet", "get", "service/toolfleet-egress", "-o", "json"))["spec"]["clusterIP"]
    code = f"import http.client as h; c = h.HTTPConnection('{proxy}', 3128)"
    code += f"; c.set_tunnel('api.outside.test', {WEB}); c.connect()"
    assert "407" in space.shell("names", f'python -c "{code}"')[1]


def test_a_listed_name_opens_no_way_to_a_pod(space, elsewhere):
    address = elsewhere.get("pod/inside")["status"]["podIP"]
    assert not reaches(space, "names", f"http://{address.replace('.', '-')}.ip.test:8000")
    until(lambda: f"{address}:8000" in space.status("mcpserver/names").get("blockedEgress", []))


def test_addresses_and_services(space, elsewhere):
    node = os.environ["TOOLFLEET_NODE_IP"]
    for url in (f"http://{node}:{WEB}", f"http://any.outside.test:{WEB}", f"http://inside.{elsewhere.name}"):
        assert reaches(space, "direct", url)
        assert not reaches(space, "closed", url)
        assert not reaches(space, "internet", url)
    assert not reaches(space, "direct", f"http://{node}:{MODEL}/requests")


def test_a_blocked_host_shows_with_the_line_to_add_which_works_with_no_restart(space, elsewhere):
    pods, url = space.pods("closed").keys(), f"http://inside.{elsewhere.name}.svc"
    assert not reaches(space, "closed", url)
    entry = f"service:{elsewhere.name}/inside"
    until(lambda: {entry, "any.outside.test"} <= set(space.status("mcpserver/closed").get("blockedEgress", [])))
    until(lambda: any(entry in event["message"] for event in space.events("closed")))
    space.patch("mcpserver/closed", sandbox={"egress": [entry, f"any.outside.test:{WEB}"]})
    until(lambda: reaches(space, "closed", url) and reaches(space, "closed", f"http://any.outside.test:{WEB}"))
    assert space.pods("closed").keys() == pods


def test_an_agent_reaches_its_model_by_name_and_nothing_else(space):
    space.start(agent("named", model={"name": "m", "baseURL": f"http://llm.outside.test:{MODEL}/v1"}))
    assert space.ask("named", {"say": "hello"}) == "hello"
    (name,) = space.pods("named", "agent")
    line = PYTHON.format(f"http://api.outside.test:{WEB}")
    assert space.kubectl("exec", name, "--", "sh", "-c", line, check=False).returncode


def test_psql_and_an_agent_s_memory_reach_a_database_by_name(space, elsewhere):
    start = "initdb -U user -D /tmp/db && echo host all all all trust >>/tmp/db/pg_hba.conf"
    start += f" && exec postgres -D /tmp/db -k /tmp -h '*' -p {DATABASE}"
    database = pod("database", "sh", "-c", start, hostNetwork=True, securityContext={"runAsUser": 65534})
    database["spec"]["containers"][0]["image"] = "postgres:17"
    elsewhere.start(database)
    space.start_model()
    url, egress = f"postgresql://user@db.outside.test:{DATABASE}/postgres", [f"db.outside.test:{DATABASE}"]
    space.start(
        server(
            "psql", image="postgres:17", command=["sh", "/code/shell_server.sh"], sandbox={"egress": egress}, **CODE
        ),
        secret("database", url=url),
        agent("keeper", replicas=2, memory={"postgres": {"urlSecretRef": {"name": "database", "key": "url"}}}),
    )
    (name,) = space.pods("psql")
    psql = lambda url: space.kubectl("exec", name, "--", "psql", url, "-Atc", "SELECT 6 * 7", check=False)
    assert psql(url).stdout == "42\n"
    assert "could not translate host name" in psql(url.replace("db.", "other.")).stderr

    for turn in range(4):
        said = space.ask("keeper", {"say": "{users}", "turn": turn}, conversation="c1")
    assert len(said.splitlines()) == 4
