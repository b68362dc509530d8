import gzip
import json
import ssl

import httpx2
import pytest

from tests.agent.harness import model_config
from toolfleet_agent.providers.openai import OpenAI
from toolfleet_agent.providers.streams import Stream

END = b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'


def events(*deltas):
    return b"".join(f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n".encode() for delta in deltas)


@pytest.fixture
async def receive():
    """Gives the message that some network reads add up to, and what had been passed on before each read and at last."""
    model = OpenAI(model_config("http://127.0.0.1/v1"), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    async def receive(*reads, encoding="identity"):
        said, moments = [], []

        async def body():
            for data in reads:
                moments.append(list(said))
                yield data

        async def on_text(text):
            said.append(text)

        headers = {"content-type": "text/event-stream", "content-encoding": encoding}
        response = httpx2.Response(200, headers=headers, content=body(), request=httpx2.Request("POST", "/"))
        stream = Stream(response, on_text)
        return model.read(await model.assemble(stream.events(), stream.say)).message, [*moments, said]

    yield receive
    await model.close()


async def test_words_that_arrive_together_go_on_together_and_before_the_next_read(receive):
    message, moments = await receive(events({"content": "a"}, {"content": "b"}), events({"content": "c"}) + END)
    assert (message.text, moments) == ("abc", [[], ["ab"], ["ab", "c"]])


async def test_a_compressed_stream_is_read(receive):
    message, _ = await receive(gzip.compress(events({"content": "a"}) + END), encoding="gzip")
    assert message.text == "a"


async def test_whole_calls_without_an_index_stay_apart(receive):
    deltas = ({"tool_calls": [{"id": "", "function": {"name": name, "arguments": "{}"}}]} for name in "ab")
    message, _ = await receive(events(*deltas), END)
    assert [(made.name, made.arguments) for made in message.calls] == [("a", "{}"), ("b", "{}")]


async def test_reasoning_in_pieces_is_joined(receive):
    pieces = ({"reasoning_content": text, "reasoning_details": [{"text": text}]} for text in "ab")
    made = {"reasoning_content": None, "tool_calls": [{"index": 0, "id": "1", "function": {"name": "f"}}]}
    message, _ = await receive(events(*pieces, made), END)
    assert message.native == {"reasoning_content": "ab", "reasoning_details": [{"text": "a"}, {"text": "b"}]}
