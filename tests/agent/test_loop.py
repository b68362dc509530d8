import json
import time

import pytest

from tests.agent.harness import LONG, call, script, shop_tools, streamed, text
from tests.support import wait_until
from toolfleet_api.config import LocalTools, MemoryConfig, RunLimits


def results(reply):
    return [step for step in reply.toolfleet["steps"] if step["type"] == "result"]


def test_an_answer_comes_from_a_servers_tool(start, provider):
    reply = start(provider=provider).run(call("stock", item="D") | {"say": "Looking."}, {"say": "There are {last}."})
    assert (text(reply), reply.choices[0].finish_reason, reply.usage.total_tokens) == ("There are 5.", "stop", 20)
    thought, made, result = reply.toolfleet["steps"]
    assert thought == {"type": "thought", "text": "Looking."}
    assert made.items() >= {"type": "call", "server": "shop", "tool": "stock", "arguments": {"item": "D"}}.items()
    assert result.items() >= {"id": made["id"], "text": "5", "error": False}.items()


def test_the_calls_of_one_step_run_together(start, provider, tmp_path):
    (tmp_path / "place").mkdir()
    meeting = call("meet", place=str(tmp_path / "place"), count=3)
    assert start(provider=provider).say({"calls": [meeting, call("stock", item="A"), meeting, meeting]}).split() == [
        *("met", "50", "met", "met")
    ]


def test_every_kind_of_failure_becomes_an_observation(start):
    failures = {
        "no tool named": call("none.such"),
        'not a JSON object: {"item": ': {"call": "stock", "with": '{"item": '},
        "not a JSON object: [1]": {"call": "stock", "with": "[1]"},
        "Invalid arguments": call("stock", item=3),
        "no item Z": call("stock", item="Z"),
        "0.2": call("hang"),
    }
    reply = start().run({"calls": list(failures.values())}, call("stock", item="A"), {"say": "{results}"})
    observed = text(reply).split("Error: ")[1:]
    assert all(expected in seen for expected, seen in zip(failures, observed, strict=True))
    assert observed[-1].endswith("\n50")


@pytest.mark.parametrize(
    ("limits", "step", "stop", "calls"),
    [
        (RunLimits(steps=5), call("clock"), "steps", 4),
        (RunLimits(tokens=250), call("clock") | {"tokens": 100}, "tokens", 2),
        (RunLimits(), call("stock", item="A"), "repeat", 2),
        (RunLimits(timeout=0.1), {"sleep": LONG}, "timeout", 0),
    ],
)
def test_a_limit_ends_the_run_with_its_reason(start, limits, step, stop, calls):
    reply = start(limits=limits).run(step | {"forever": True})
    assert (reply.toolfleet["stop"], reply.choices[0].finish_reason, len(results(reply))) == (stop, "length", calls)
    assert text(reply).startswith("The run stopped without an answer: ")


def test_two_calls_in_turn_are_a_repeat_too(start):
    assert start().run(*[call("stock", item="A"), call("stock", item="B")] * 4).toolfleet["stop"] == "repeat"


def test_a_call_may_recur_while_the_run_gets_on(start):
    check = call("stock", item="A")
    assert start().run(check, call("clock"), check, call("clock"), check, call("clock")).toolfleet["stop"] == "answer"


def test_a_huge_result_is_cut_visibly(start):
    seen = start(limits=RunLimits(result_characters=500)).say(call("huge"))
    assert len(seen) <= 500
    assert seen.startswith("start") and seen.endswith("end") and "of 2000008 characters were cut" in seen


def test_a_long_history_is_cut_visibly(start, provider):
    turns = [{"role": role, "content": f"turn {n} {'x' * 200}"} for n in range(20) for role in ("user", "assistant")]
    agent = start(provider=provider, instructions="Be kind.", limits=RunLimits(context_characters=1000))
    reply = agent.send([*turns, *script({"say": "{system}{users}"})])
    assert all(part in text(reply) for part in ("Be kind.", "were cut", "turn 19 ")) and "turn 17 " not in text(reply)
    assert "were cut" in reply.toolfleet["steps"][0]["text"]


@pytest.mark.parametrize("session", [False, True])
def test_hanging_up_cancels_the_run_and_its_call(start, gateway, outbox, session):
    agent = start(servers=(shop_tools(gateway.url, sessions=session),), memory=MemoryConfig(retention=60))
    before = len(gateway.audit())
    with agent.run(outbox.mail("first", seconds=LONG), outbox.mail("second"), stream=True, conversation="c"):
        wait_until(outbox.sent)
    wait_until(lambda: agent.service.load.now == 0)
    wait_until(lambda: any(line["outcome"] == "cancelled" for line in gateway.audit()[before:]))
    assert outbox.sent() == ["first"]


def test_a_new_config_reaches_a_run_under_way(start, tmp_path):
    agent, place = start(), tmp_path / "place"
    place.mkdir()
    with agent.run(call("meet", place=str(place), count=2), {"say": "{tools}"}, stream=True) as stream:
        agent.change(servers=(), local=(LocalTools(native="calculate"),))
        (place / "changed").touch()
        assert streamed(stream) == "calculate"


def test_the_trace_reaches_the_model_and_the_server(start, model):
    trace = f"{time.time_ns():032x}"
    seen = start().say(call("meta"), extra_headers={"traceparent": f"00-{trace}-00f067aa0ba902b7-01"})
    assert trace in json.loads(seen)["traceparent"]
    assert trace in model.requests[-1]["headers"]["traceparent"]
