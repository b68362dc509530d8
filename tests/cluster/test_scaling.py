"""Autoscaling on calls in flight, down to zero."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.space import agent, failures, kubectl, leader, operator_metrics, probe, until

NAME = "mcpserver/sleepy"
ECHO = {"name": "echo", "arguments": {"text": "awake"}}


@pytest.fixture(scope="module", autouse=True)
def fleet(space):
    slow = probe("slow", autoscale={"min": 0, "max": 1, "idleAfter": "2s"})
    slow["spec"]["command"] = ["sh", "-c", "sleep 4; exec python -S /code/probe.py"]
    space.start_model()
    space.start(
        slow,
        probe("sleepy", autoscale={"min": 0, "max": 1, "idleAfter": "2s"}),
        probe("busy", autoscale={"min": 1, "max": 3, "targetInFlight": 4, "idleAfter": "4s"}),
        agent("clerk", {"server": "sleepy", "allow": ["echo"]}),
    )


def asleep(space):
    until(lambda: not space.get("pods", "-l", "toolfleet.dev/server=sleepy")["items"])
    ready = space.condition(NAME, "Ready")
    return (ready["status"], ready["reason"]) == ("True", "Sleeping")


def test_an_idle_server_sleeps_and_neither_listing_nor_a_stranger_wakes_it(space):
    assert asleep(space) and "echo" in space.registry("sleepy")
    assert space.ask("clerk", {"say": "{tools}"}) == "sleepy__echo"
    assert space.rpc("sleepy", "tools/call", ECHO, token=None)["status"] == 401
    assert (
        space.rpc("sleepy", "tools/call", ECHO, token=space.token(space.door("sleepy")["url"], "default"))["status"]
        == 403
    )
    assert space.get("deployment/sleepy-server")["spec"]["replicas"] == 0


def test_fifty_first_calls_all_succeed(space):
    assert asleep(space)
    answers = space.remote("request", method="tools/call", params=ECHO, times=50, **space.door("sleepy"))
    assert [answer["body"]["result"]["content"][0]["text"] for answer in answers] == ["awake"] * 50


def test_a_call_that_races_with_going_to_sleep_succeeds(space):
    until(lambda: space.get("deployment/sleepy-server")["spec"]["replicas"] == 0)
    assert space.call("sleepy", "echo", text="raced") == "raced"


def test_an_agent_wakes_its_server(space):
    assert asleep(space)
    assert space.ask("clerk", {"call": "echo", "with": {"text": "woken"}}, {"say": "{last}"}) == "woken"


def test_an_operator_that_is_told_to_stop_answers_the_calls_that_it_holds_and_hands_over(space):
    until(lambda: not space.get("pods", "-l", "toolfleet.dev/server=slow")["items"])
    old = leader()
    with ThreadPoolExecutor() as threads:
        held = threads.submit(space.call, "slow", "echo", text="held")
        until(lambda: operator_metrics()["toolfleet_operator_waiting_calls"])
        kubectl("-n", "toolfleet", "delete", "pod", old, "--wait=false")
        assert held.result() == "held"
    kubectl("-n", "toolfleet", "wait", "--for=delete", f"pod/{old}", "--timeout=60s")
    until(lambda: leader() not in (old, ""), timeout=8)  # a lease that was not given up would last 15 s


def test_replicas_follow_the_load_which_spreads_over_them(space):
    ready = lambda: space.status("mcpserver/busy")["readyReplicas"]
    with space.load("busy", "echo", callers=12, pause=0, seconds=0.3) as slow:
        until(lambda: ready() == 3)
        until(lambda: len({space.call("busy", "where") for _ in range(5)}) > 1)
        assert not failures(slow())
    until(lambda: ready() == 1)


@pytest.mark.parametrize(
    ("version", "kind", "name"),
    [("toolfleet.dev/v1alpha1", "MCPServer", "hpa"), ("apps/v1", "Deployment", "hpa-server")],
)
def test_replicas_that_an_hpa_sets_stay(space, version, kind, name):
    space.start(probe("hpa", replicas=1))
    spec = {"scaleTargetRef": {"apiVersion": version, "kind": kind, "name": name}, "minReplicas": 2, "maxReplicas": 2}
    space.apply(
        {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "hpa"}, "spec": spec}
    )
    until(lambda: space.status("mcpserver/hpa")["readyReplicas"] == 2)
    space.kubectl("delete", "hpa/hpa")
    space.patch("mcpserver/hpa", sandbox={"runAsUser": 1000 + len(name)})
    until(lambda: f"'runAsUser': {1000 + len(name)}" in str(space.get("deployment/hpa-server")["spec"]))
    assert space.get("deployment/hpa-server")["spec"]["replicas"] == 2
    space.kubectl("scale", "mcpserver/hpa", "--replicas=3")
    until(lambda: space.get("deployment/hpa-server")["spec"]["replicas"] == 3)
