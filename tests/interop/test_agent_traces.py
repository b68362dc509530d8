"""One trace from the caller through the agent into the gateway, as OpenTelemetry's exporter sends it."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.agent.harness import Client, agent_config, call, shop_config, shop_tools
from tests.servers.model import scripted_model
from tests.support import hosted, wait_until

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def test_one_trace_runs_through_model_and_tool_calls(tmp_path):
    spans = {}

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            export = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            received = [span for process in export.resource_spans for s in process.scope_spans for span in s.spans]
            spans.update({span.span_id.hex(): span for span in received if span.trace_id.hex() == TRACE})
            self.send_response(200)
            self.end_headers()

    def path(span):
        parent = span.parent_span_id.hex()
        return (*(() if parent == CALLER else path(spans[parent])), span.name)

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector, scripted_model() as model:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": "50",
        }
        with (
            hosted(shop_config(), tmp_path / "shop", env) as gateway,
            hosted(agent_config(model.url, servers=(shop_tools(gateway.url),)), tmp_path / "clerk", env) as agent,
        ):
            Client(agent.url).run(call("stock", item="A"), extra_headers={"traceparent": f"00-{TRACE}-{CALLER}-01"})
            wait_until(lambda: len(spans) >= 6)
        collector.shutdown()
    run = ("chat completions", "invoke_agent clerk")
    *ours, gateways = sorted(map(path, spans.values()))
    assert ours == [run[:1], run, (*run, "chat scripted"), (*run, "chat scripted"), (*run, "execute_tool stock")]
    assert gateways[:-1] == ours[-1]
