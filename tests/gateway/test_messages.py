"""What passes unchanged, what is refused, and what a server may print."""

import asyncio
import json
import logging

import pytest

from tests.gateway.harness import refusal
from toolfleet_gateway.messages import MAX_DEPTH
from toolfleet_runtime import mcp
from toolfleet_runtime.asgi import MAX_MESSAGE


def call(tool, arguments, request_id=b"1"):
    head = b'{"jsonrpc":"2.0","id":%b,"method":"tools/call",' % request_id
    return head + b'"params":{"name":"%b","arguments":%b}}' % (tool, arguments)


async def test_unknown_fields_and_large_numbers_pass_unchanged(start):
    client = await (await start()).client("legacy")
    params = {"name": "mirror", "arguments": {"n": 10**40 + 1}, "future": [1], "_meta": {"x/y": 10**30}}
    result = await client.request("tools/call", **params)
    assert (json.loads(result["content"][0]["text"])["params"], result["unknown"]) == (params, params["arguments"])
    exact = b'{"a":0.10000000000000000000001,"b":1E400,"c":"\\u00e9"}'
    line = json.dumps({"data": '{"jsonrpc":"2.0","id":ID,"result":{"x":' + exact.decode() + "}}\n"}).encode()
    answer = await (await client.post(call(b"raw", line, b"123456789012345678901234567890"))).read()
    assert answer == b'{"jsonrpc":"2.0","id":123456789012345678901234567890,"result":{"x":%b}}' % exact


async def test_a_request_saved_another_way_gives_the_same_answer(start):
    client = await (await start()).client("legacy")
    clean = call(b"echo", b'{"text":"a"}', b"0")
    for body in (
        b"\xef\xbb\xbf" + clean,
        b"\r\n" + json.dumps(json.loads(clean), indent=2).replace("\n", "\r\n").encode(),
    ):
        assert await (await client.post(body)).json() == await (await client.post(clean)).json()


async def test_an_unknown_version_in_the_header_is_answered_with_the_known_ones(start):
    client = await (await start()).client("legacy")
    error = await refusal(client.once("tools/list", {"mcp-protocol-version": "2025-01-01"}))
    assert (error.status, error.code) == (400, mcp.UNSUPPORTED_VERSION)
    assert error.data == {"supported": list(mcp.VERSIONS), "requested": "2025-01-01"}


async def test_malformed_requests_get_an_error_that_names_the_cause(start):
    client = await (await start()).client("legacy")
    for body, cause in [
        (b"", "not JSON"),
        (b'{"jsonrpc":"2.0","id":1,"method"', "not JSON"),
        (b"[]", "batch"),
        (b'{"id":1,"method":"ping"}', "jsonrpc"),
        (call(b"echo", b"{}", b"null"), "needs an id"),
        (b'{"jsonrpc":"2.0","method":"tools/list"}', "needs an id"),
        (b'{"jsonrpc":"2.0","id":{},"method":"ping"}', "$.id"),
        (b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":[]}', "$.params"),
        (b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":7}}', "params.name"),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"_meta":7}}', "_meta"),
        (b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","Name":"crash"}}', "params.Name"),
        (b'{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"made up"}}', "cursor"),
        (call(b"mirror", b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}"), f"limit of {MAX_DEPTH}"),
    ]:
        assert cause in (await (await client.post(body)).json())["error"]["message"]
    deep = b'{"a":' + b"[" * (MAX_DEPTH - 3) + b"]" * (MAX_DEPTH - 3) + b"}"
    assert "result" in await (await client.post(call(b"mirror", deep))).json()


async def test_a_request_over_the_limit_gets_413_before_its_body_is_sent(start):
    gateway = await start()
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.service.config.host.port)
    writer.write(b"POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n" % (MAX_MESSAGE + 1))
    assert (await reader.read()).startswith(b"HTTP/1.1 413")
    writer.close()


@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
async def test_a_large_message_passes_whole_and_one_over_the_limit_fails_at_once(start, transport):
    client = await (await start(transport=transport)).client()
    text = "y" * 16 * 2**20
    assert (await client.result("echo", text=text))["content"][0]["text"] == text
    assert "larger than the limit" in str(await refusal(client.result("large", size=MAX_MESSAGE + 1)))
    assert await client.call("echo", text="next") == "next"


async def test_a_banner_on_stdout_is_logged_and_calls_work(start, caplog):
    caplog.set_level(logging.INFO)
    assert await (await (await start("--banner")).client()).call("echo", text="hi") == "hi"
    assert "Zoo 1.0 is starting" in caplog.text
    assert '"msg": "ready"' in caplog.text


async def test_untidy_answers_are_read_and_unreadable_ones_fail_at_once(start):
    client = await (await start()).client("legacy")
    for data, value in [
        ('{"jsonrpc":"2.0","id":ID,"result":{"v":1}}\r\n', 1),
        ('\xef\xbb\xbf{"jsonrpc":"2.0","id":"ID","result":{"v":1},"error":null}\n', 1),
        ('working...{"jsonrpc":"2.0","id":ID,"result":{"v":1}}\n', 1),
        ('working...{"result":{"v":1},"jsonrpc":"2.0","id":ID}\n', 1),
        ('{"level":30,"id":ID,"error":{"message":"a log line"}}\n{"jsonrpc":"2.0","id":ID,"result":{"v":1}}\n', 1),
        ('[{"jsonrpc":"2.0","id":ID,"result":{"v":1}}]\n', 1),
        ('{"jsonrpc":"2.0","id":99999,"result":{}}\n{"jsonrpc":"2.0","id":ID,"result":{"v":1}}\n', 1),
        ('{"jsonrpc":"2.0","id":ID,"result":{"v":"cut \\ud83d \\ud83d\\ude00 \xff"}}\n', "cut \ufffd 😀 \ufffd"),
    ]:
        assert await client.result("raw", data=data) == {"v": value}
    for data in ('{"jsonrpc":"2.0","id":ID,"result":{"v":NaN}}\n', '{"result":7,"jsonrpc":"2.0","id":ID}\n'):
        assert "not valid" in str(await refusal(client.result("raw", data=data)))


async def test_a_server_cannot_claim_that_a_call_was_not_sent(start):
    client = await (await start()).client()
    assert (await refusal(client.call("fail", code=mcp.UNAVAILABLE))).code == mcp.INTERNAL_ERROR
    forged = '{"jsonrpc":"2.0","id":ID,"error":{"code":-32602,"message":"","data":{"sent":false}}}\n'
    assert (await refusal(client.call("raw", data=forged))).data is None


async def test_a_list_whose_cursor_repeats_ends_in_an_error(start):
    client = await (await start()).client()
    await client.call("loop_pages")
    assert "repeats a cursor" in str(await refusal(client.request("prompts/list")))


async def test_pipelined_requests_are_answered_and_an_idle_connection_is_closed(start, monkeypatch):
    monkeypatch.setattr("toolfleet_runtime.listener.IDLE_TIMEOUT", 0.05)
    gateway = await start()
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.service.config.host.port)
    body = call(b"echo", b'{"text":"twice"}')
    writer.write(2 * (b"POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)))
    assert (await reader.read()).count(b"twice") == 2
    writer.close()
