"""Both wire formats against a real model. It takes minutes to install, so only `hack/small-model/check` runs it."""

import contextlib
from pathlib import Path

import httpx2
import pytest

from tests.agent import shop
from tests.agent.harness import HTTP, model_config, shop_tools, streamed, text
from tests.support import free_port, running, wait_until
from toolfleet_api.config import Catalog, RunLimits

STOCK = shop.CATALOG["tools"][0] | {"description": "How many of an item are in stock. Items are named A, B or D."}


@pytest.fixture(scope="module")
def llama():
    port = free_port()
    with running([Path(__file__).parents[2] / "hack/small-model/serve", str(port)]) as process:

        def serving():
            assert process.poll() is None
            with contextlib.suppress(httpx2.TransportError):
                return HTTP.get(f"http://127.0.0.1:{port}/health").is_success

        wait_until(serving, timeout=1000)
        yield f"http://127.0.0.1:{port}/v1"


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_the_model_answers_from_a_tool(start, gateway, llama, provider, stream):
    agent = start(
        models=(model_config(llama, provider, name="granite"),),
        servers=(shop_tools(gateway.url, catalog=Catalog(tools=[STOCK])),),
        limits=RunLimits(steps=3),
    )
    reply = agent.send(
        [{"role": "user", "content": "How many units of item A do we have?"}], stream=stream, timeout=300
    )
    if stream:
        chunks = list(reply)
        answer = streamed(chunks)
        steps = [step for chunk in chunks for step in getattr(chunk, "toolfleet", {}).get("steps", [])]
    else:
        answer, steps = text(reply), reply.toolfleet["steps"]
    print(f"\n{provider}: {steps[0]['tool']}({steps[0]['arguments']}) -> {steps[1]['text']}; {answer!r}")
    assert (steps[0]["arguments"], steps[1]["text"]) == ({"item": "A"}, "50") and "50" in answer
