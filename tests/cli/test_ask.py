"""The model is a scripted one."""

import contextlib
import io
import json

import pytest

from tests.cli.harness import agent, script, server, write
from toolfleet_cli.ask import Conversation, Undecided
from toolfleet_cli.local import Local
from toolfleet_cli.terminal import Failure

GUARDED = script({"call": "state"}, {"say": "Got {last}"})


@pytest.fixture(scope="module")
def local(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("ask")
    tools = {"server": "zoo", "allow": ["echo", "state"]}
    write(
        directory / "fleet.yaml",
        server("zoo", tools=[{"name": "fail", "enabled": False}]),
        agent("plain", model, tools, limits={"steps": 2}),
        agent("careful", model, tools | {"requireApproval": ["state"]}),
        agent("misspelt", model, tools | {"requireApproval": ["stat"]}),
        agent("spared", model, {"server": "zoo", "allow": ["*"], "requireApproval": ["fail"]}),
    )
    with contextlib.closing(Local([str(directory)], None)) as fleet:
        yield fleet


@pytest.fixture
def typing(monkeypatch):
    return lambda text: monkeypatch.setattr("sys.stdin", io.StringIO(text))


def test_steps_go_to_standard_error_and_only_the_answer_to_standard_output(local, capsys):
    steps = script({"say": "Let me see.", "call": "echo", "with": {"text": "hi"}}, {"say": "It says {last}."})
    Conversation(local, "plain", None, as_json=False).ask(steps)
    printed = capsys.readouterr()
    assert printed.out == "It says hi.\n"
    assert '.. Let me see.\n  -> zoo/echo {"text": "hi"}\n  <- hi\n' in printed.err


def test_a_run_that_reaches_a_limit_is_a_failure_with_its_steps_in_json(local, capsys):
    with pytest.raises(Failure, match="steps"):
        Conversation(local, "plain", None, as_json=True).ask(script({"call": "state", "forever": True}))
    outcome = json.loads(capsys.readouterr().out)
    assert (outcome["stop"], outcome["steps"][0]["tool"]) == ("steps", "state")


@pytest.mark.parametrize("name", ["plain", "careful"])
def test_a_chat_remembers_with_and_without_the_agents_memory(local, typing, capsys, name):
    typing(f"first words\n{script({'say': '{users}'})}\n")
    Conversation(local, name, None, as_json=False).chat()
    assert capsys.readouterr().out.startswith("You said: first words\nfirst words\n")


@pytest.mark.parametrize(("reply", "runs"), [("y\n", True), ("\n", False), ("no\n", False)])
def test_a_guarded_call_runs_only_on_yes(local, typing, capsys, reply, runs):
    typing(reply)
    Conversation(local, "careful", None, as_json=False).ask(GUARDED)
    printed = capsys.readouterr()
    assert "default/careful wants to call zoo/state" in printed.err
    assert ('"pid"' in printed.out) == runs


def test_without_input_the_run_waits_and_can_be_taken_up_later(local, typing, capsys):
    typing("")
    with pytest.raises(Undecided, match="toolfleet ask careful --conversation later --filename=/"):
        Conversation(local, "careful", "later", as_json=False).ask(GUARDED)
    typing("y\n")
    Conversation(local, "careful", "later", as_json=False).chat()
    assert '"pid"' in capsys.readouterr().out


def test_a_misspelt_approval_stalls_the_agent(local):
    with pytest.raises(Failure, match="'stat' matches no tool"):
        Conversation(local, "misspelt", None, as_json=False).ask(GUARDED)


def test_an_approval_for_a_disabled_tool_does_not_stall_the_agent(local, capsys):
    Conversation(local, "spared", None, as_json=False).ask(script({"say": "Hello."}))
    assert capsys.readouterr().out == "Hello.\n"
    assert local.standings("spared")[0].causes == []


def test_status_shows_who_uses_whom(local):
    assert local.standings("zoo")[0].used_by == ["careful", "misspelt", "plain", "spared"]
    assert local.standings("plain")[0].uses == ["zoo"]
