import time

import openai
import pytest

from tests.agent.harness import call, model_config, script, streamed, text
from tests.support import free_port
from toolfleet_api.config import RunLimits

KEY = "planted0key0value"


@pytest.mark.parametrize("stream", [False, True])
def test_signed_reasoning_goes_back_unchanged(start, provider, stream):
    step = {"calls": [call("stock", item="A"), call("stock", item="D")], "think": "Stock is a tool.", "say": "Wait."}
    reply = start(provider=provider).run(step, stream=stream)
    assert streamed(reply) == "Wait.\n\n50\n5" if stream else text(reply) == "50\n5"


def test_parameters_reach_the_model_and_the_agents_win(start, model, provider):
    agent = start(models=(model_config(model.url, provider, parameters={"temperature": 0, "top_k": 3}),))
    agent.run({"say": "ok"}, temperature=1, max_tokens=77)
    assert model.requests[-1]["body"].items() >= {"temperature": 0, "top_k": 3, "max_tokens": 77}.items()


def test_a_retry_waits_as_long_as_the_provider_asks(start, model, provider):
    agent, began = start(models=(model_config(model.url, provider, retries=1),)), time.monotonic()
    assert agent.say({"fail": 429, "times": 1, "retryAfter": 0.6, "say": provider}) == provider
    assert time.monotonic() - began >= 0.6  # the SDKs' own first pause is at most 0.5 s


def test_fallbacks_take_over_in_order_and_across_providers(start, model):
    down = model_config(f"http://127.0.0.1:{free_port()}/v1", name="down")
    agent = start(
        models=(down, model_config(model.url, name="main"), model_config(model.url, "anthropic", name="spare"))
    )
    reply = agent.run(call("stock", item="A"), {"fail": 500, "model": "main", "say": "{model} says {last}"})
    assert text(reply) == "spare says 50"
    assert reply.toolfleet["steps"][-1]["text"].endswith("Falling back to spare.")


@pytest.mark.parametrize("status", [400, 401])
def test_an_error_that_quotes_the_key_does_not_pass_it_on(start, model, provider, status, monkeypatch, caplog):
    monkeypatch.setenv("MODEL_KEY", f"{KEY}\n")
    with pytest.raises(openai.InternalServerError, match=str(status)) as caught:
        start(models=(model_config(model.url, provider, api_key_env="MODEL_KEY"),)).run({"fail": status})
    assert any(value.endswith(KEY) for value in model.requests[-1]["headers"].values())
    assert "scripted failed" in caplog.text and KEY not in caplog.text + str(caught.value)


def test_the_providers_usual_variable_is_not_sent_to_another_address(start, model, provider, monkeypatch):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", KEY)
    start(provider=provider).run({"say": "ok"})
    assert KEY not in str(model.requests[-1])


def test_a_client_does_not_retry_a_run_whose_tools_have_run(start, outbox):
    agent = start()
    agent.openai = agent.openai.with_options(max_retries=2)
    with pytest.raises(openai.InternalServerError):
        agent.run(outbox.mail("once"), {"fail": 500})
    assert outbox.sent() == ["once"]


def test_a_broken_stream_is_an_error_and_not_a_short_answer(start, model, provider):
    agent = start(models=(model_config(model.url, provider), model_config(model.url, name="spare")))
    with pytest.raises(openai.APIError, match="ended before the answer did") as caught:
        streamed(agent.run({"say": "word " * 40, "break": True}, stream=True))
    assert "spare" not in str(caught.value)


def test_an_error_in_a_stream_is_passed_on(start, provider, monkeypatch):
    events = [": wait\n\n", 'event: error\ndata: {"type": "error", "error": {"message": "Overloaded"}}\n\n']
    for wire in ("OpenAI", "Anthropic"):
        monkeypatch.setattr(f"tests.servers.model.{wire}.events", lambda _: events)
    with pytest.raises(openai.InternalServerError, match="Overloaded"):
        start(provider=provider).run({}, stream=True)


def test_streams_share_a_connection(start, model, provider, monkeypatch):
    connections, accept = [], model.process_request
    monkeypatch.setattr(model, "process_request", lambda *new: connections.append(accept(*new)))
    reply = start(provider=provider).run(call("stock", item="A"), {"say": "a\u2028{last}"}, stream=True)
    assert streamed(reply) == "a\u202850" and len(connections) == 1


def test_a_base_url_keeps_its_query(start, model):
    start(models=(model_config(f"{model.url}/deployments/x?api-version=1"),)).run({"say": "ok"})
    assert model.requests[-1]["path"] == "/v1/deployments/x/chat/completions?api-version=1"


def test_a_picture_is_converted_for_anthropic(start, model):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    start(provider="anthropic").send([{"role": "user", "content": [{"type": "text", "text": "What?"}, picture]}])
    source = model.requests[-1]["body"]["messages"][0]["content"][1]["source"]
    assert source == {"type": "base64", "media_type": "image/png", "data": "AAAA"}


def test_a_history_that_reuses_call_ids_is_accepted(start, provider):
    made = {"role": "assistant", "tool_calls": [{"id": "f.0", "function": {"name": "f", "arguments": "{"}}]}
    step = [made, {"role": "tool", "tool_call_id": "f.0", "content": "x"}]
    assert text(start(provider=provider).send([*script({}), *step, *step, *script({"say": "ok"})])) == "ok"


def test_a_fallback_takes_over_from_a_model_that_asks_for_more_patience_than_the_run_has(start, model, provider):
    models = model_config(model.url, provider, retries=2), model_config(model.url, name="spare")
    agent = start(models=models, limits=RunLimits(timeout=60))
    assert agent.say({"fail": 429, "retryAfter": 40, "model": "scripted", "say": "{model}"}) == "spare"


@pytest.mark.parametrize("finish", ["error", "abort"])
def test_an_answer_that_the_server_gave_up_on_is_a_failure(start, finish, monkeypatch):
    given_up = {"choices": [{"message": {"content": "Half of"}, "finish_reason": finish}]}
    monkeypatch.setattr("tests.servers.model.OpenAI.whole", lambda *_: given_up)
    with pytest.raises(openai.InternalServerError, match=f"finish_reason {finish}"):
        start().run({})


def test_an_empty_question_is_still_the_users_turn(start, provider):
    history = [*script({}), {"role": "assistant", "content": "Yes?"}, {"role": "user", "content": " "}]
    assert text(start(provider=provider).send(history)).startswith("You said:")
