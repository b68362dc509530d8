"""The gateway as a process of its own: signals, output, metrics, traces and imports."""

import asyncio
import functools
import gzip
import itertools
import json
import subprocess
import sys
from types import SimpleNamespace

import aiohttp
import psutil
import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.gateway.harness import Client, access, refusal
from tests.support import alive, eventually, gateway_config, hosted
from toolfleet_api.config import EVERYTHING, Grant, ToolRule
from toolfleet_runtime import audit

TRACE = "0af7651916cd43dd8448eb211c80319c"
PARENT = f"00-{TRACE}-b7ad6b7169203331-01"


@pytest.fixture
async def host(stack, tmp_path):
    async def host(env=None, **fields):
        gateway = stack.enter_context(hosted(gateway_config("zoo", **fields), tmp_path, env))
        place = SimpleNamespace(url=gateway.url, http=await stack.enter_async_context(aiohttp.ClientSession()))
        return gateway, lambda caller=None: Client(place, "modern", caller, None, {})

    return host


async def test_on_sigterm_calls_finish_and_streams_and_processes_end(host):
    gateway, client_of = await host()
    client = client_of()
    stream, pid = await client.watch(), (await client.call("state"))["pid"]
    call = asyncio.create_task(client.call("slow", {"progressToken": 1}, seconds=0.4))
    await eventually(lambda: client.told("progress"))
    gateway.process.terminate()
    assert (await call, (await stream)["resultType"]) == ("done", "complete")
    await eventually(lambda: gateway.process.poll() == 0)
    assert not alive(pid)
    assert (gateway.directory / "stderr").read_text() == ""


async def test_a_killed_gateway_leaves_no_process(host):
    gateway, client_of = await host()
    orphan = await client_of().call("fork")
    family = [child.pid for child in psutil.Process(gateway.process.pid).children(recursive=True)]
    assert orphan in family
    gateway.process.kill()
    await eventually(lambda: not any(map(alive, family)))


async def test_memory_comes_back_after_large_calls_that_fail(host):
    gateway, client_of = await host(rules=(ToolRule(name="slow", timeout=0.03),))
    client, process = client_of(), psutil.Process(gateway.process.pid)
    await client.call("echo", text="warm")
    before = process.memory_info().rss
    await asyncio.gather(*(refusal(client.call("slow", seconds=60, label="x" * 2**22)) for _ in range(4)))
    await eventually(lambda: process.memory_info().rss < before + 2**22)


async def test_each_call_and_refusal_is_audited_and_counted_under_bounded_labels(host):
    gateway, client_of = await host(access=access(ann=EVERYTHING, bob=Grant(tools=("echo",))))
    ann, bob = client_of("ann"), client_of("bob")
    ann.headers["traceparent"] = PARENT
    assert (await ann.call("mirror", word="private"))["params"]["_meta"]["traceparent"] == PARENT
    await ann.call("fail")
    await bob.call("echo")
    for refused in (bob.call("mirror"), ann.call("made\nup"), ann.request("made/up"), client_of().call("echo")):
        await refusal(refused)
    lines = await eventually(lambda: len(gateway.audit()) == 7 and gateway.audit())
    assert [(line["caller"], line["tool"], line["outcome"]) for line in lines] == [
        ("ann", "mirror", "ok"),
        ("ann", "fail", "tool_error"),
        ("bob", "echo", "invalid_arguments"),
        ("bob", "mirror", "denied"),
        ("ann", "made\nup", "denied"),
        ("ann", None, "server_error"),
        (None, None, "denied"),
    ]
    assert lines[0]["trace_id"] == TRACE
    assert lines[0]["duration_ms"] > 0
    assert all(len(line["trace_id"]) == 32 for line in lines)
    assert "private" not in json.dumps(lines)
    text = gateway.get("/metrics")
    assert "made" not in text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    calls = {
        (s.labels["tool"], s.labels["outcome"]): s.value for s in samples if s.name == "toolfleet_gateway_calls_total"
    }
    assert calls["mirror", "ok"] == calls["fail", "tool_error"] == 1


async def test_payloads_are_audited_on_request_redacted_and_bounded(host):
    gateway, client_of = await host({"TOOLFLEET_SECRET_0": "planted-value\n"}, audit_payloads=True)
    await client_of().call("mirror", city="Oslo", password="hunter2", note="planted-value", url="https://u:pw1@h/")
    await client_of().call("large", size=100_000)
    first, second = await eventually(lambda: len(gateway.audit()) == 2 and gateway.audit())
    assert "Oslo" in first["arguments"]
    assert "Oslo" in first["result"]
    assert not any(secret in json.dumps(first) for secret in ("hunter2", "planted-value", "pw1"))
    assert len(second["result"]) < 5000


async def test_a_span_is_exported_between_the_caller_and_the_server(host, site):
    spans = []

    async def collector(request):
        body = await request.read()
        batch = ExportTraceServiceRequest.FromString(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body)
        spans.extend(batch.resource_spans[0].scope_spans[0].spans)
        return web.Response()

    _, client_of = await host({"OTEL_EXPORTER_OTLP_ENDPOINT": await site(collector), "OTEL_BSP_SCHEDULE_DELAY": "20"})
    seen = (await client_of().call("mirror", {"traceparent": PARENT}))["params"]["_meta"]["traceparent"]
    (span,) = await eventually(lambda: spans)
    assert (span.name, span.parent_span_id.hex()) == ("tools/call", PARENT[36:52])
    assert seen == f"00-{TRACE}-{span.span_id.hex()}-01"


async def test_audit_lines_in_quick_succession_share_a_write(monkeypatch):
    writes = []
    buffer = SimpleNamespace(write=lambda data: writes.append(data.count(b"\n")), flush=lambda: None)
    audit.flush()
    monkeypatch.setattr(audit, "_output", buffer)
    monkeypatch.setattr(audit, "_flushed", 0.0)
    monkeypatch.setattr(audit, "time", SimpleNamespace(monotonic=functools.partial(next, itertools.count(1, 0.002))))
    for _ in range(10):
        audit.record("tools/call", "ann", "echo", "ok")
    await eventually(lambda: sum(writes) == 10)
    assert writes == [1, 9]


def test_the_gateway_loads_no_heavy_library_before_it_needs_one():
    script = "import sys, toolfleet_gateway.service, toolfleet_api.compat; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydantic", "aiohttp", "opentelemetry", "mcp"} & set(loaded)
