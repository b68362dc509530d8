"""A namespace of the test cluster, driven as a user would: by kubectl."""

import contextlib
import json
import os
import secrets
import subprocess
import time
from pathlib import Path

from tests.support import SERVERS

ROOT = Path(__file__).parents[2]
PODS = Path(__file__).parent / "pods"
CODE = {
    "volumes": [{"name": "code", "configMap": {"name": "code"}}],
    "volumeMounts": [{"name": "code", "mountPath": "/code"}],
}
TESTER = [{"serviceAccount": "tester", "tools": ["*"], "resources": ["*"], "prompts": ["*"]}]


def run(*command, stdin=None, check=True):
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert not (check and done.returncode), f"{' '.join(command)}: {done.stderr}"
    return done.stdout if check else done


def kubectl(*arguments, **options):
    return run("kubectl", *arguments, **options)


def until(check, timeout=60):
    """The first true value of `check()`. An assertion in it counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = check()
            assert value, f"still {value!r}"
            return value
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.2)


def expect_test_cluster():
    assert "TOOLFLEET_CLUSTER" in os.environ, "Run `make test-cluster`, or `make cluster` and `. .cluster/env`."
    assert kubectl("config", "current-context").strip() in ("testbed", "kind-toolfleet")


def helm_upgrade(*values):
    settings = [argument for value in values for argument in ("--set", value)]
    chart = str(ROOT / "charts/toolfleet")
    run("helm", "upgrade", "toolfleet", chart, "-n", "toolfleet", "--reuse-values", "--wait", *settings)


def leader():
    return kubectl("-n", "toolfleet", "get", "lease", "toolfleet", "-o", "jsonpath={.spec.holderIdentity}")


def operator_metrics():
    text = kubectl("get", "--raw", f"/api/v1/namespaces/toolfleet/pods/{leader()}:19090/proxy/metrics")
    samples = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, _, value in samples}


def operator_writes():
    counted = operator_metrics().items()
    return sum(n for name, n in counted if "api_requests_total" in name and "GET" not in name and "leases" not in name)


def resource(kind, name, spec, labels=None):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": "toolfleet.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def server(name, labels=None, **spec):
    return resource("MCPServer", name, {"access": TESTER} | spec, labels)


def python_server(name, *command, **spec):
    image = {"image": os.environ["TOOLFLEET_IMAGE"], "command": ["python", *command]}
    extra = {key: CODE[key] + spec.pop(key, []) for key in CODE}
    return server(name, **image | extra | spec)


def probe(name, tools=(), **spec):
    env = [{"name": "TOOLS", "value": json.dumps(list(tools))}, *spec.pop("env", [])]
    return python_server(name, "-S", "/code/probe.py", env=env, **spec)


def agent(name, *tools, **spec):
    model = {"name": "scripted", "baseURL": "http://model:8000/v1"}
    return resource("Agent", name, {"model": model, "tools": tools, "access": [{"serviceAccount": "tester"}]} | spec)


def tool(name, required=(), description="A tool.", **properties):
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in properties.items()}}
    return {"name": name, "description": description, "inputSchema": schema | {"required": list(required)}}


def secret(name, **data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}


def from_secret(variable, name, key):
    return {"name": variable, "valueFrom": {"secretKeyRef": {"name": name, "key": key}}}


def pod(name, *command, env=None, **spec):
    container = {
        "name": "main",
        "image": os.environ["TOOLFLEET_IMAGE"],
        "command": command,
        "env": [{"name": key, "value": value} for key, value in (env or {}).items()],
        "volumeMounts": CODE["volumeMounts"],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    sandbox = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    base = {"containers": [container], "volumes": CODE["volumes"], "securityContext": sandbox}
    metadata = {"name": name, "labels": {"app": name}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": base | {"terminationGracePeriodSeconds": 0} | spec,
    }


def service(name, port, target=None):
    spec = {"selector": {"app": name}, "ports": [{"port": port, "targetPort": target or port}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


class Space:
    def __init__(self, security="restricted", name=None):
        expect_test_cluster()
        self.name, self._client, self._tokens = name or f"test-{secrets.token_hex(3)}", None, {}
        labels = {"pod-security.kubernetes.io/enforce": security}
        files = [*PODS.glob("*.*"), SERVERS / "model.py", SERVERS / "echo.py"]
        self.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name, "labels": labels}},
            *(
                {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}
                for name in ("default", "tester")
            ),
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": "code"},
                "data": {f.name: f.read_text() for f in files},
            },
        )

    def close(self):
        if self._client:
            self._client.kill()  # after a minute of silence, kubectl cannot pass on the end of its input
            self._client.communicate()
        kubectl("delete", "namespace", self.name, "--wait=false")
        self.kubectl("delete", "toolfleet", "--all", "--wait=false")

    def kubectl(self, *arguments, **options):
        return kubectl("--namespace", self.name, *arguments, **options)

    def apply(self, *objects, check=True):
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        return self.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=items, check=check)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "-o", "json"))

    def patch(self, name, **spec):
        self.kubectl("patch", name, "--type", "merge", "--patch", json.dumps({"spec": spec}))

    def status(self, name):
        """Once it speaks of the current spec."""

        def current():
            found = self.get(name)
            assert found["status"]["observedGeneration"] == found["metadata"]["generation"], found["status"]
            return found["status"]

        return until(current)

    def condition(self, name, kind):
        return next((c for c in self.status(name).get("conditions", []) if c["type"] == kind), {})

    def ready(self, *names, timeout=120):
        done = self.kubectl("wait", "--for=condition=Ready", f"--timeout={timeout}s", *names, check=False)
        assert done.returncode == 0, self.kubectl("get", "toolfleet,pods", "-o", "wide")

    def start(self, *objects):
        self.apply(*objects)
        self.ready(
            *(f"{o['kind']}/{o['metadata']['name']}" for o in objects if o["kind"] in ("MCPServer", "Agent", "Pod"))
        )

    def stalled(self, name, reason):
        """The message, once the resource is stalled for this reason."""

        def check():
            found = self.condition(name, "Stalled")
            assert (found.get("status"), found.get("reason")) == ("True", reason), self.status(name)
            return found["message"]

        return until(check)

    def pods(self, name, role="server"):
        found = self.get("pods", "-l", f"toolfleet.dev/{role}={name}")["items"]
        return {p["metadata"]["name"]: p for p in found if "deletionTimestamp" not in p["metadata"]}

    def registry(self, name):
        data = self.get("configmap", f"{name}-tools")["data"]
        return {listed["name"]: listed for listed in json.loads(data["tools.json"])["tools"]}

    def events(self, name):
        return self.get("events", "--field-selector", f"involvedObject.name={name}")["items"]

    def start_model(self):
        self.start(pod("model", "python", "/code/model.py", "8000", "0.0.0.0"), service("model", 8000))

    def remote(self, function, **arguments):
        """Runs a function of pods/client.py in this namespace."""
        if not self._client:
            self.start(pod("client", "sleep", "7200"))
            command = ["kubectl", "-n", self.name, "exec", "-i", "client", "--", "python", "/code/client.py"]
            self._client = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            until(lambda: self.remote("dial", host="kubernetes.default.svc", port=443))
        print(json.dumps([function, arguments]), file=self._client.stdin, flush=True)
        answer = json.loads(self._client.stdout.readline())
        assert "error" not in answer, answer["error"]
        return answer["value"]

    def token(self, url, account="tester"):
        if (url, account) not in self._tokens:
            self._tokens[url, account] = self.kubectl("create", "token", account, "--audience", url).strip()
        return self._tokens[url, account]

    def door(self, name, **given):
        """The URL, token and CA with which the tester calls a resource."""
        url = self.status(name if "/" in name else f"mcpserver/{name}")["url"]
        ca = self.get("configmap", "toolfleet.ca")["data"]["ca.crt"]
        return {"url": url, "token": self.token(url), "ca": ca} | given

    def rpc(self, name, method, params, **given):
        return self.remote("request", method=method, params=params, **self.door(name, **given))[0]

    def call(self, name, tool, **arguments):
        body = self.rpc(name, "tools/call", {"name": tool, "arguments": arguments})["body"]
        assert "result" in body and not body["result"].get("isError"), body
        return body["result"]["content"][0]["text"]

    def shell(self, name, line):
        """The exit code and output of a line run by the server's own process."""
        result = json.loads(self.call(name, "shell", line=line))
        return result["code"], result["out"].strip()

    def chat(self, name, *script, **extension):
        door = self.door(f"agent/{name}")
        messages = [{"role": "user", "content": json.dumps(script)}] if script else []
        params = {"model": name, "messages": messages, "toolfleet": extension}
        door["url"] += "/v1/chat/completions"
        (answer,) = self.remote("request", method=None, params=params, **door)
        assert answer["status"] == 200, answer
        return answer["body"]

    def ask(self, name, *script, **extension):
        return self.chat(name, *script, **extension)["choices"][0]["message"]["content"]

    @contextlib.contextmanager
    def load(self, name, tool="where", callers=4, pause=0.02, **arguments):
        """Yields a function that gives the outcomes since it was last called."""
        door = self.door(name)
        self.remote("start_load", params={"name": tool, "arguments": arguments}, callers=callers, pause=pause, **door)
        try:
            yield lambda: self.remote("read_load", url=door["url"])
        finally:
            self.remote("read_load", url=door["url"], stop=True)


def failures(outcomes):
    assert outcomes, "no call was made"
    return {outcome: count for outcome, count in outcomes.items() if not outcome.startswith("ok")}
