from tests.fleet import agent, fleet, server, site
from toolfleet_api import resolver

SITE = site()
OPS = {"matchLabels": {"team": "ops"}}


def toolbox(clerk, *others):
    config = resolver.agent_config(clerk, fleet(clerk, *others), SITE)
    return {entry.name: [tool["name"] for tool in entry.catalog.tools] for entry in config.servers}


def test_an_entry_that_names_a_server_overrides_selectors():
    clerk = agent({"selector": OPS, "allow": ["get_*"]}, {"server": "b", "allow": ["drop"]})
    servers = [server(name, {"team": "ops"}) for name in ("a", "b", "other/c")]
    assert toolbox(clerk, *servers, server("d")) == {"a": ["get_a", "get_b"], "b": ["drop"]}


def test_selector_expressions():
    terms = [{"key": "team", "operator": "Exists"}, {"key": "stage", "operator": "NotIn", "values": ["dev"]}]
    servers = [server("a", {"team": "x"}), server("b", {"team": "x", "stage": "dev"}), server("c")]
    assert list(toolbox(agent({"selector": {"matchExpressions": terms}, "allow": ["*"]}), *servers)) == ["a"]


def test_approval_wins_over_the_entry_that_overrides_it():
    clerk = agent({"selector": OPS, "allow": ["*"], "requireApproval": ["drop"]}, {"server": "stock", "allow": ["*"]})
    (entry,) = resolver.agent_config(clerk, fleet(clerk, server(labels={"team": "ops"})), SITE).servers
    assert entry.approval == ("drop",)


def test_another_namespace_gives_only_what_it_consents_to():
    clerk = agent({"server": "data/stock", "allow": ["*_a", "drop"]})
    closed, consenting = server("data/stock"), server("data/stock", access=[{"agent": "default/*", "tools": ["get_*"]}])
    assert toolbox(clerk, closed) == {}
    assert [problem.reason for problem in resolver.review(clerk, fleet(clerk, closed)).waiting] == ["NoConsent"]
    assert "agent:default/clerk" not in resolver.access(closed, fleet(clerk, closed), SITE).signers
    assert toolbox(clerk, consenting) == {"data/stock": ["get_a"]}


def test_consent_alone_grants_nothing():
    stock = server("data/stock", access=[{"agent": "default/*", "tools": ["*"]}])
    assert "agent:default/clerk" not in resolver.access(stock, fleet(agent(), stock), SITE).grants


def test_an_approval_that_matches_no_tool_and_a_cycle_both_stall():
    typo = agent({"server": "stock", "allow": ["*"], "requireApproval": ["dorp"]})
    assert [problem.reason for problem in resolver.review(typo, fleet(typo, server())).stalled] == ["UnknownTool"]
    one, two = agent({"agent": "two"}, name="one"), agent({"agent": "one"}, name="two")
    assert [problem.reason for problem in resolver.review(one, fleet(one, two)).stalled] == ["AgentCycle"]


def test_an_agent_gets_memory_when_a_pause_can_come_up_to_it():
    lower = agent({"native": "calculate", "requireApproval": ["calculate"]}, name="lower")
    upper, alone = agent({"agent": "lower"}, name="upper"), agent(name="alone")
    everyone = fleet(lower, upper, alone)
    assert [bool(resolver.memory_of(one, everyone)) for one in (lower, upper, alone)] == [True, True, False]


def test_the_last_rule_decides_whether_a_tool_is_published():
    stock = server(tools=[{"name": "*", "enabled": False}, {"name": "get_*", "enabled": True}, {"name": "*"}])
    published = resolver.published(stock, fleet(stock).catalogs[stock.ref])
    assert [tool["name"] for tool in published.tools] == ["get_a", "get_b"]
