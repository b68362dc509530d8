import threading

import openai
import psutil
import pytest
from msgspec.structs import replace

from tests.agent import shop
from tests.agent.harness import HTTP, TOKEN, admitting, call, shop_config, shop_tools, text
from tests.support import free_port, hosted, wait_until
from toolfleet_agent.runs import Asker
from toolfleet_api.config import Catalog, Grant, MemoryConfig, PromptRef, digest, pack


@pytest.fixture
def down(impatient):
    return f"http://127.0.0.1:{free_port()}"


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    with hosted(shop_config(isolation="session"), tmp_path_factory.mktemp("sessions")) as service:
        yield service


def test_an_agent_applied_before_its_server_gains_and_loses_it(start, gateway):
    agent = start(servers=())
    assert agent.service.report.ready and "no tool named" in agent.say(call("stock", item="A"))
    agent.change(servers=(shop_tools(gateway.url),))
    assert agent.say(call("stock", item="A")) == "50"
    agent.change(servers=(shop_tools(gateway.url, catalog=Catalog(tools=shop.CATALOG["tools"][1:2])),))
    assert agent.say({"say": "{tools}"}) == "shop__send_email"
    assert "no tool named" in agent.say(call("shop__stock", item="A"))


def test_a_server_that_is_down_costs_only_its_own_tools(start, gateway, down):
    agent = start(servers=(shop_tools(down, "gone"), shop_tools(gateway.url)))
    failed, worked = agent.say({"calls": [call("gone__stock", item="A"), call("shop__stock", item="A")]}).splitlines()
    assert "gone cannot be reached" in failed and worked == "50"
    assert agent.service.report.ready


def test_a_fallback_takes_over_unless_it_needs_approval(start, gateway, down, outbox):
    gone = shop_tools(down, "gone", fallbacks={"stock": "shop/stock", "send_email": "shop/send_email"})
    agent = start(servers=(gone, shop_tools(gateway.url, approval=("send_email",))))
    said = agent.say({"calls": [call("gone__stock", item="A"), outbox.mail("x") | {"call": "gone__send_email"}]})
    note, stock, mail = said.splitlines()
    assert "shop/stock was called in place" in note and stock == "50"
    assert "cannot be reached" in mail and not outbox.sent()


def test_a_call_that_may_have_run_is_neither_repeated_nor_handed_to_a_fallback(start, gateway, sessions):
    agent = start(
        servers=(shop_tools(sessions.url, sessions=True, fallbacks={"crash": "b/pid"}), shop_tools(gateway.url, "b"))
    )
    said = agent.say(call("shop__crash"))
    assert said.startswith("Error") and "in place" not in said
    wait_until(lambda: [line["tool"] for line in sessions.audit()].count("crash") == 1)


@pytest.mark.parametrize("grants", [{}, {"agent:default/clerk": (Grant(tools=("pid",)),)}], ids=["caller", "tool"])
def test_a_grant_that_lags_the_toolbox_is_waited_for(start, sessions, grants):
    granting = replace(sessions.config, access=admitting(f"{sessions.url}/mcp", "clerk"))
    before = len(sessions.audit())
    sessions.reconfigure(replace(granting, access=replace(granting.access, grants=grants)))
    agent = start(servers=(shop_tools(sessions.url, sessions=True),))
    wait_until(lambda: loaded(sessions))

    def grant_once_refused():
        wait_until(lambda: any(line["outcome"] != "ok" for line in sessions.audit()[before:]))
        sessions.reconfigure(granting)

    threading.Thread(target=grant_once_refused).start()
    assert agent.say(call("stock", item="A")) == "50"
    wait_until(lambda: [line["outcome"] for line in sessions.audit()[before:] if line["tool"]].count("ok") == 1)
    assert any(line["outcome"] != "ok" for line in sessions.audit()[before:])


def loaded(service):
    state = HTTP.get(f"{service.url}/admin/state", headers={"authorization": f"Bearer {TOKEN}"}).json()
    return state["config"] == digest(pack(service.config))


def test_a_name_that_providers_refuse_is_mapped_both_ways(start, provider):
    agent = start(provider=provider)
    (name,) = [name for name in agent.say({"say": "{tools}"}).split(",") if "summary" in name]
    reply = agent.run(call(name))
    assert text(reply) == "the summary" and reply.toolfleet["steps"][0]["tool"] == shop.ODD_NAME


def test_a_schema_that_providers_refuse_is_converted(start, gateway, provider):
    schema = {"oneOf": [shop.SCHEMAS["stock"], {"properties": {"sku": {"type": "integer"}}, "required": ["sku"]}]}
    tools = shop_tools(gateway.url, catalog=Catalog(tools=[{"name": "stock", "inputSchema": schema}]))
    assert start(provider=provider, servers=(tools,)).say(call("stock", item="A")) == "50"


def test_the_model_sees_a_result_that_has_only_structured_content(start):
    assert start().say(call("structured")) == '{"count":7}'


def test_a_result_with_half_a_character_still_arrives(start):
    assert start().say(call("sliced")) == "half \ufffd"


def test_the_model_lists_and_reads_resources(start, gateway):
    agent = start(servers=(shop_tools(gateway.url, catalog=Catalog(resources=shop.CATALOG["resources"])),))
    assert "shop://hours" in agent.say(call("read_resource", server="shop"))
    assert agent.say(call("read_resource", server="shop", uri="shop://hours")) == "9 to 5"


def test_instructions_come_from_a_prompt_and_no_run_goes_without_them(start, gateway, down):
    prompt = PromptRef(server="shop", prompt="manner", arguments={"tone": "brief"})
    agent = start(instructions="You sell.", prompt=prompt, servers=(shop_tools(down),))
    with pytest.raises(openai.InternalServerError, match="Cannot get the prompt manner"):
        agent.run({"say": "{system}"})
    agent.change(servers=(shop_tools(gateway.url),))
    assert agent.say({"say": "{system}"}) == "You sell.\n\nBe brief."


def test_each_end_user_gets_a_process_under_an_opaque_key(start, gateway):
    agent = start()
    ann, again = agent.say(call("pid"), user="ann"), agent.say(call("pid"), extra_headers={"Toolfleet-User": "ann"})
    assert ann == again != agent.say(call("pid"), user="bob")
    wait_until(lambda: Asker("local", "bob").key in [line.get("user") for line in gateway.audit()])
    assert "ann" not in [line.get("user") for line in gateway.audit()]


def test_a_conversation_is_a_session(start, sessions):
    agent = start(servers=(shop_tools(sessions.url, sessions=True),), memory=MemoryConfig(retention=60))
    first, parallel = agent.say({"calls": [call("pid"), call("pid")]}, conversation="a").split()
    assert first == parallel == agent.say(call("pid"), conversation="a") != agent.say(call("pid"), conversation="b")
    agent.say(call("crash"), conversation="a")
    assert int(agent.say(call("pid"), conversation="a")) != int(first)


def test_a_run_without_a_conversation_ends_its_session(start, sessions):
    pid = int(start(servers=(shop_tools(sessions.url, sessions=True),)).say(call("pid")))
    wait_until(lambda: not psutil.pid_exists(pid))
