import subprocess
import sys

import pytest

import toolfleet_agent
from tests.agent.harness import TOKEN, call, script


async def test_a_loop_of_ones_own_uses_the_fleet(gateway, model):
    import openai

    async with (
        toolfleet_agent.connect({"shop": f"{gateway.url}/mcp"}, token=TOKEN) as toolbox,
        openai.AsyncOpenAI(base_url=model.url, api_key="none") as client,
    ):
        messages, tools = script(call("stock", item="A")), toolbox.definitions("openai")
        (made,) = (
            (await client.chat.completions.create(model="m", messages=messages, tools=tools))
            .choices[0]
            .message.tool_calls
        )
        assert await toolbox.call(made.function.name, made.function.arguments) == toolfleet_agent.Result("50")
        assert toolbox.definitions("anthropic", ["shop__stock"])[0]["input_schema"]["required"] == ["item"]
        with pytest.raises(ValueError, match="'claude'"):
            toolbox.definitions("claude")
        with pytest.raises(ValueError, match="no tool named 'stock'"):
            toolbox.definitions("openai", ["stock"])


async def test_a_guarded_tool_runs_only_when_approved(gateway, outbox):
    servers, arguments = {"shop": f"{gateway.url}/mcp"}, outbox.mail("x")["with"]
    async with toolfleet_agent.connect(servers, token=lambda _: TOKEN, require_approval=["shop/send_*"]) as toolbox:
        assert (await toolbox.call("shop__send_email", arguments)).error and not outbox.sent()
        assert (await toolbox.call("shop__send_email", arguments, approved=True)).text == "sent to x"


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [({}, ConnectionError, "no bearer token"), ({"token": TOKEN, "require_approval": ["sned"]}, ValueError, "sned")],
)
async def test_connecting_names_what_is_wrong(gateway, options, error, cause):
    with pytest.raises(error, match=cause):
        await toolfleet_agent.connect({"shop": f"{gateway.url}/mcp"}, **options).__aenter__()


def test_the_public_names_are_few_and_load_on_use():
    assert toolfleet_agent.__all__ == ["Result", "SearchIndex", "Toolbox", "connect", "tool"]
    assert all(getattr(toolfleet_agent, name).__name__ == name for name in toolfleet_agent.__all__)
    check = "import sys, toolfleet_agent; assert not {'asyncio', 'msgspec', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
