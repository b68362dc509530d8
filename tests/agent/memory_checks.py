"""What must hold on SQLite and on PostgreSQL. `remembering` starts one more agent on the same store."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from msgspec.structs import replace

from tests.agent.harness import KEY, LONG, Client, call, text
from tests.support import wait_until
from toolfleet_agent import database
from toolfleet_api.config import RunLimits
from toolfleet_runtime import tokens

USERS = {"say": "{users}"}


def tell(agent, words, conversation="c", **options):
    return text(agent.send([{"role": "user", "content": words}], conversation, **options))


def test_a_conversation_outlives_its_agent(remembering):
    first = remembering()
    tell(first, "I am 安\0娜, 100% sure?")
    first.stop()
    assert remembering().say(USERS, conversation="c").startswith("I am 安\0娜, 100% sure?\n")


def test_a_conversation_is_private_to_its_agent_caller_and_end_user(remembering):
    agent = remembering()
    tell(agent, "my secret")
    boss = Client(agent.url, tokens.Signer("agent:default/boss", KEY).authorization(agent.url).split()[1])
    assert boss.stored("c").status_code == boss.stored("c", "DELETE").status_code == 404
    for other, options in ((boss, {}), (agent, {"user": "bob"}), (remembering(namespace="other"), {})):
        assert "my secret" not in other.say(USERS, conversation="c", **options)
    assert "my secret" in agent.say(USERS, conversation="c")


def test_runs_on_one_conversation_take_turns(remembering):
    replicas = remembering(), remembering()
    with ThreadPoolExecutor(6) as pool:
        runs = pool.map(
            lambda n: replicas[n % 2].say(call("stock", item="A"), {"say": str(n)}, conversation="c"), range(6)
        )
    assert list(runs) == list("012345")
    history = replicas[0].stored("c").json()["messages"]
    assert [message["role"] for message in history] == ["user", "assistant", "tool", "assistant"] * 6
    assert [json.loads(user["content"])[1]["say"] for user in history[::4]] == [
        last["content"] for last in history[3::4]
    ]


def test_a_run_cut_off_between_call_and_result_leaves_a_valid_conversation(remembering, provider, outbox, model):
    agent = remembering(provider=provider)
    with agent.run({"calls": [outbox.mail("x", seconds=LONG), call("nonesuch")]}, conversation="c", stream=True):
        wait_until(outbox.sent)
    assert tell(agent, "Well?") == "You said: Well?"
    assert all(
        words in json.dumps(model.requests[-1]) for words in ("may or may not have taken effect", "no tool named")
    )


def test_a_run_that_failed_at_once_leaves_nothing(remembering):
    agent = remembering()
    with pytest.raises(openai.InternalServerError):
        agent.run({"fail": 500}, conversation="c")
    assert agent.stored("c").status_code == 404


def test_a_conversation_can_be_deleted(remembering):
    agent = remembering()
    tell(agent, "my secret")
    assert agent.stored("c", "DELETE").json()["deleted"]
    assert "my secret" not in agent.say(USERS, conversation="c")


def test_old_conversations_are_deleted(remembering, query):
    agent = remembering()
    tell(agent, "my secret")
    assert query("SELECT COUNT(*) FROM toolfleet_messages") == 2
    agent.change(memory=replace(agent.service.config.memory, retention=0))
    wait_until(lambda: query("SELECT COUNT(*) FROM toolfleet_messages") == 0)


def test_a_long_conversation_is_cut_for_the_model_and_kept_whole(remembering):
    agent = remembering(limits=RunLimits(context_characters=1000))
    for number in range(12):
        tell(agent, f"turn {number} {'x' * 200}")
    seen = agent.say({"say": "{system}{users}"}, conversation="c")
    assert "were cut" in seen and "turn 11 " in seen and "turn 0 " not in seen
    assert len(agent.stored("c").json()["messages"]) == 26


def test_a_later_release_migrates_and_an_earlier_one_then_keeps_out(remembering, query, monkeypatch):
    tell(remembering(), "from before")
    with monkeypatch.context() as later:
        change = ("ALTER TABLE toolfleet_messages ADD COLUMN note TEXT",)
        later.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, change))
        assert "from before" in remembering().say(USERS, conversation="c")
    assert remembering().service.report.problem.reason == "MemoryTooNew"
    assert query("SELECT COUNT(*) FROM toolfleet_messages") == 4
