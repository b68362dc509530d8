"""Agents in pods, before a scripted model."""

import time

import pytest

from tests.cluster.space import CODE, agent, probe, tool, until

OFFERED = {"say": "{tools}"}


@pytest.fixture(scope="module", autouse=True)
def fleet(space):
    space.start_model()
    team = {"selector": {"matchLabels": {"team": "ops"}}, "allow": ["where", "fresh"]}
    space.apply(agent("clerk", {"server": "clerk", "allow": ["echo"]}, team, {"native": "calculate"}))


def test_an_agent_applied_before_its_server_waits_and_says_why(space):
    until(lambda: "clerk does not exist" in space.condition("agent/clerk", "Ready").get("message", ""))
    space.apply(probe("clerk"))
    space.ready("agent/clerk")
    assert space.ask("clerk", {"call": "echo", "with": {"text": "in stock"}}, {"say": "{last}"}) == "in stock"
    assert space.status("agent/clerk")["tools"] == ["clerk/echo", "calculate"]


def test_a_tool_error_goes_back_to_the_model(space):
    assert "text" in space.ask("clerk", {"call": "echo", "with": {"text": 1}}, {"say": "{last}"})


def test_old_pods_keep_their_model_but_take_new_instructions(space):
    before = agent("clerk")["spec"]["model"]
    other = {"baseURL": "http://other:8000/v1", "apiKeySecretRef": {"name": "absent", "key": "key"}}
    space.patch("agent/clerk", model=other, instructions="Be brief.")
    until(lambda: space.ask("clerk", {"say": "{system}"}) == "Be brief.")
    space.patch("agent/clerk", model=before | {"apiKeySecretRef": None})
    space.ready("agent/clerk")


def test_servers_and_tools_come_and_go_with_no_restart(space, record_property):
    pods = space.pods("clerk", "agent").keys()
    space.start(probe("late", labels={"team": "ops"}, isolation="shared"))
    until(lambda: space.ask("clerk", {"call": "where", "with": {}}, {"say": "{last}"}).startswith("late-server"))

    space.call("late", "retool", tools=[tool("fresh")])
    until(lambda: "fresh" in space.registry("late"))
    changed = time.monotonic()
    until(lambda: "late__fresh" in space.ask("clerk", OFFERED))
    record_property("hot-plug seconds", time.monotonic() - changed)

    space.patch("mcpserver/late", suspend=True)
    until(lambda: "late is not ready" in "".join(space.status("agent/clerk").get("warnings", [])))
    assert space.condition("agent/clerk", "Ready")["status"] == "True"
    assert space.ask("clerk", {"call": "echo", "with": {"text": "still"}}, {"say": "{last}"}) == "still"

    space.kubectl("delete", "mcpserver/late")
    until(lambda: "late__" not in space.ask("clerk", OFFERED))
    assert space.pods("clerk", "agent").keys() == pods


def test_a_misspelt_approval_stalls_the_agent(space):
    space.apply(agent("typo", {"server": "clerk", "allow": ["*"], "requireApproval": ["shel"]}))
    assert "'shel'" in space.stalled("agent/typo", "UnknownTool")
    assert not space.pods("typo", "agent")


def test_disabling_a_guarded_tool_is_no_misspelling(space):
    space.apply(agent("typo", {"server": "clerk", "allow": ["*"], "requireApproval": ["eat"]}, replicas=0))
    space.patch("mcpserver/clerk", tools=[{"name": "eat", "enabled": False}])
    until(lambda: "clerk/eat" not in (tools := space.status("agent/typo")["tools"]) and "clerk/echo" in tools)
    assert space.condition("agent/typo", "Stalled")["status"] == "False"


def test_a_python_tool_comes_with_new_pods_and_a_misspelt_one_leaves_the_old_serving(space):
    tools = [{"server": "clerk", "allow": ["echo"]}]
    path = [{"name": "PYTHONPATH", "value": "/code"}]
    space.patch("agent/clerk", tools=[*tools, {"python": "shiping", "allow": ["*"]}], env=path, **CODE)
    assert "old ones serve" in space.stalled("agent/clerk", "ImportFailed")
    until(lambda: space.ask("clerk", OFFERED) == "clerk__echo")
    space.patch("agent/clerk", tools=[*tools, {"python": "shipping", "allow": ["*"]}])
    until(lambda: space.ask("clerk", {"call": "delivery_days", "with": {"express": True}}, {"say": "{last}"}) == "1")


def test_a_pause_travels_up_and_survives_deleting_the_agents(space):
    lower = agent("lower", {"server": "clerk", "allow": ["shell"], "requireApproval": ["shell"]})
    upper = agent("upper", {"agent": "lower"})
    space.start(lower, upper)
    inner = '[{"call": "shell", "with": {"line": "echo ran >>/tmp/runs"}}, {"say": "done"}]'
    paused = space.chat("upper", {"call": "ask_lower", "with": {"message": inner}}, {"say": "{last}"})["toolfleet"]
    (approval,) = paused["approvals"]
    assert approval["arguments"] == {"line": "echo ran >>/tmp/runs"}

    space.kubectl("delete", "agent/lower", "agent/upper")
    until(lambda: not space.pods("lower", "agent") and not space.pods("upper", "agent"))
    space.start(lower, upper)
    assert "done" in space.ask("upper", conversation=paused["conversation"], approvals={approval["id"]: True})
    assert space.shell("clerk", "cat /tmp/runs") == (0, "ran")


def test_an_agent_without_memory_has_no_volume(space):
    claims = [claim["metadata"]["name"] for claim in space.get("pvc")["items"]]
    assert "toolfleet.agent.lower" in claims and "toolfleet.agent.clerk" not in claims


def test_a_large_toolbox_is_searched_with_no_network(space):
    tools = [tool(f"report_{n}", description=f"Prints sales report number {n}.") for n in range(60)]
    tools.append(tool("forecast", description="Tells tomorrow's rain and temperature."))
    space.start(probe("many", tools), agent("finder", {"server": "many", "allow": ["*"]}))
    offered = space.ask("finder", {"say": "{tools}", "about": "Will the weather be wet?"}).split(",")
    assert len(offered) < 20 and any("forecast" in name for name in offered)
    assert "blockedEgress" not in space.status("agent/finder")
