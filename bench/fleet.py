"""The operator on the test cluster: time to ready, cold calls, changes, and a fleet of a thousand.

`python -m bench.fleet [start|changes|scale|pods]...`, after `make cluster` and `. .cluster/env`.
"""

import contextlib
import statistics
import sys
import time

from bench.measure import table
from tests.cluster import space as cluster
from tests.cluster.space import Space, agent, kubectl, operator_metrics, operator_writes, probe, python_server, until

ROUNDS = 5
CHILDREN = "deployments,services,secrets,networkpolicies"


@contextlib.contextmanager
def stopwatch(times):
    started = time.monotonic()
    yield
    times.append(time.monotonic() - started)


def remove(space, *what):
    space.kubectl("delete", *what)
    until(lambda: not space.get("pods", "-l", "app notin (client, model)")["items"], timeout=300)


def bare(server, readiness):
    """The server's container alone, with the same limits."""
    spec = cluster.pod("bare", *server["spec"]["command"])["spec"]
    spec["containers"][0] |= readiness | {"stdin": True, "resources": {"limits": {"cpu": "1", "memory": "512Mi"}}}
    template = {"metadata": {"labels": {"app": "bare"}}, "spec": spec}
    body = {"selector": {"matchLabels": {"app": "bare"}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "bare"}, "spec": body}


def start():
    listens = {"readinessProbe": {"tcpSocket": {"port": 8000}, "periodSeconds": 1}}
    web = python_server("s", "/code/web.py", "streamable-http", transport="http", port=8000)
    web["spec"]["terminationGracePeriodSeconds"] = 0
    cases = [
        ("SDK server on HTTP; bare: port open", web, listens, ("add", {"a": 1, "b": 2})),
        ("Small stdio server; bare: no probe", probe("s", terminationGracePeriodSeconds=0), {}, ("where", {})),
    ]
    rows = []
    with contextlib.closing(Space()) as space:
        space.remote("dial", host="127.0.0.1", port=1)
        for title, server, readiness, (tool, arguments) in cases:
            plain, ours, cold = [], [], []
            for _ in range(ROUNDS):
                with stopwatch(plain):
                    space.apply(bare(server, readiness))
                    space.kubectl("wait", "--for=condition=Available", "deployment/bare")
                remove(space, "deployment/bare")
                with stopwatch(ours):
                    space.start(server)
                assert tool in space.registry("s")
                remove(space, "mcpserver/s")
            server["spec"]["autoscale"] = {"min": 0, "idleAfter": "1s"}
            space.start(server)
            door = space.door("s")
            for _ in range(ROUNDS):
                until(lambda: not space.get("pods", "-l", "toolfleet.dev/server=s")["items"])
                with stopwatch(cold):
                    (answer,) = space.remote(
                        "request", method="tools/call", params={"name": tool, "arguments": arguments}, **door
                    )
                assert "result" in answer["body"]
            remove(space, "mcpserver/s")
            plain, ours, cold = map(statistics.median, (plain, ours, cold))
            rows.append([title, plain, ours, ours / plain, cold, cold / plain])
    table(
        "Seconds to ready, median", ["Server", "Bare Deployment", "Apply to Ready", "Ratio", "Cold call", "Ratio"], rows
    )


def changes():
    plugged, revoked = [], []
    with contextlib.closing(Space()) as space:
        space.start_model()
        space.start(probe("s", isolation="shared"), agent("a", {"server": "s", "allow": ["new*"]}))
        door, chat = space.door("s"), space.door("agent/a")
        chat["url"] += "/v1/chat/completions"
        question = {"messages": [{"role": "user", "content": '[{"say": "{tools}"}]'}]}
        for n in range(ROUNDS):
            space.call("s", "retool", tools=[cluster.tool(f"new{k}") for k in range(n + 1)])
            with stopwatch(plugged):
                until(lambda n=n: f"new{n}" in str(space.remote("request", method=None, params=question, **chat)))
        where = lambda: space.remote("request", method="tools/call", params={"name": "where"}, **door)[0]["body"]
        for _ in range(ROUNDS):
            with stopwatch(revoked):
                space.patch("mcpserver/s", access=[{"serviceAccount": "tester", "tools": ["echo"]}])
                until(lambda: "error" in where())
            space.patch("mcpserver/s", access=cluster.TESTER)
            until(lambda: "result" in where())
    rows = [
        ["A server adds a tool, until an Agent offers it", plugged],
        ["kubectl patch, until a grant is revoked", revoked],
    ]
    table(
        "Seconds for a change to take effect",
        ["Change", "Median", "Worst"],
        [[t, statistics.median(s), max(s)] for t, s in rows],
    )


def converge(space, fleet):
    """Asks seldom while much is left, and lists only at the end, since asking slows what is being timed."""

    def settled():
        while waiting := operator_metrics()["toolfleet_operator_queue_length"]:
            time.sleep(waiting / 100)
        seen = space.kubectl("get", "toolfleet", "-o", "jsonpath={.items[*].status.observedGeneration}").split()
        return seen.count("1") == len(fleet) <= reconciles()

    until(reconciles)
    until(settled, timeout=900)


def scale_operator(replicas):
    """Returns when the last pod has gone, or the first leads."""
    kubectl("-n", "toolfleet", "scale", "deployment/toolfleet-operator", f"--replicas={replicas}")
    if replicas:
        until(lambda: cluster.leader() and operator_metrics()["toolfleet_operator_leader"])
    else:
        until(lambda: not kubectl("-n", "toolfleet", "get", "pods", "-l", "app.kubernetes.io/name=toolfleet-operator"))


def restart_operator():
    scale_operator(0)
    scale_operator(2)


def reconciles():
    return sum(n for name, n in operator_metrics().items() if "reconcile_seconds_count" in name)


def copy_of(child):
    metadata = {key: child["metadata"][key] for key in ("name", "labels")}
    del metadata["labels"]["toolfleet.dev/managed"]
    spec = {key: value for key, value in child.get("spec", {}).items() if not key.startswith("clusterIP")}
    body = {"spec": spec} if spec else {"data": child["data"]}
    return {"apiVersion": child["apiVersion"], "kind": child["kind"], "metadata": metadata} | body


def fleet_of(size):
    uses = lambda n: [{"server": f"s{n * 10 + k}", "allow": ["*"]} for k in range(10)]
    servers = [probe(f"s{n}", replicas=0) for n in range(size)]
    return servers + [agent(f"a{n}", *uses(n), replicas=0) for n in range(size // 10)]


@contextlib.contextmanager
def own_space():
    """Its deletion is over before the next measurement starts."""
    with contextlib.closing(Space()) as space:
        yield space
    kubectl("delete", "namespace", space.name, "--ignore-not-found", "--timeout=15m")


def from_stored(fleet):
    """Seconds for the operator's own work: the resources are applied while it is stopped."""
    times = []
    with own_space() as space:
        scale_operator(0)
        space.apply(*fleet)
        scale_operator(2)
        with stopwatch(times):
            converge(space, fleet)
    return times[0]


def scale():
    times, costs = [], []
    for size in (100, 1000):
        fleet, plain, whole = fleet_of(size), [], []
        restart_operator()
        with own_space() as space:
            before = operator_metrics()["process_cpu_seconds_total"]
            with stopwatch(whole):
                space.apply(*fleet)
                converge(space, fleet)
            cpu, writes = operator_metrics()["process_cpu_seconds_total"] - before, operator_writes()
            time.sleep(20)
            at_rest, resident = operator_writes() - writes, operator_metrics()["process_resident_memory_bytes"]
            restart_operator()
            converge(space, fleet)
            resident = max(resident, operator_metrics()["process_resident_memory_bytes"])
            costs.append([size, size // 10, cpu, resident / 2**20, int(at_rest), int(operator_writes())])
            children = list(map(copy_of, space.get(CHILDREN, "-l", "toolfleet.dev/managed")["items"]))
        with own_space() as space, stopwatch(plain):
            space.apply(*children)
        times.append([size, size // 10, len(children), plain[0], from_stored(fleet), whole[0]])
    header = ["Children", "kubectl apply of those", "From stored resources", "From the start of their apply"]
    table("Seconds for a fleet at zero replicas to converge", ["Servers", "Agents", *header], times)
    header = ["CPU s", "MiB", "Writes in 20 s of rest", "Writes after a restart"]
    table("The operator with that fleet", ["Servers", "Agents", *header], costs)


def pods():
    times = []
    with contextlib.closing(Space()) as space:
        with stopwatch(times):
            space.apply(*(probe(f"s{n}") for n in range(30)))
            space.ready("mcpservers", "--all", timeout=280)
        answered = sum(space.call(f"s{n}", "where").startswith(f"s{n}-server") for n in range(30))
    table("Servers with pods", ["Servers", "Seconds to all Ready", "Answered a call"], [[30, times[0], answered]])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, changes, pods, scale)}
    for name in sys.argv[1:] or parts:
        parts[name]()
