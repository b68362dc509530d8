"""W3C trace context, in and out. OpenTelemetry is loaded only where there is somewhere to export to."""

import os
import re
from random import getrandbits
from typing import TYPE_CHECKING, Literal, Self

from toolfleet_runtime.logs import traceparent as _current

if TYPE_CHECKING:
    from opentelemetry import trace

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_tracer: "trace.Tracer | None" = None


def configure(service: str) -> None:
    """Starts exporting if OTEL_EXPORTER_OTLP_ENDPOINT is set. The other OTEL_* variables apply as usual."""
    global _tracer
    if _tracer or not os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT"):
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", service)}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    _tracer = provider.get_tracer("toolfleet")


def exporting() -> bool:
    return _tracer is not None


def traceparent() -> str | None:
    """What to send onward, as a header or in `_meta`."""
    return _current.get()


class Span:
    """`with Span(name, parent):` continues the given trace, or else the current one, or else starts one."""

    __slots__ = ("_exported", "_outer", "traceparent")

    def __init__(
        self, name: str, parent: object = None, kind: Literal["SERVER", "CLIENT", "INTERNAL"] = "SERVER"
    ) -> None:
        if isinstance(parent, bytes):
            parent = parent.decode("latin-1")
        known = parent if isinstance(parent, str) and _TRACEPARENT.fullmatch(parent) else _current.get()
        self._exported: trace.Span | None = None
        if _tracer:
            self.traceparent = self._export(_tracer, name, known, kind)
        else:
            # A span that nobody exports must not become a parent: the trace would have a hole.
            self.traceparent = known or f"00-{getrandbits(128):032x}-{getrandbits(64):016x}-01"

    def _export(self, tracer: "trace.Tracer", name: str, parent: str | None, kind: str) -> str:
        from opentelemetry.trace import SpanKind
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        context = TraceContextTextMapPropagator().extract({"traceparent": parent} if parent else {})
        self._exported = tracer.start_span(name, context, SpanKind[kind])
        ids = self._exported.get_span_context()
        return f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}"

    def set(self, key: str, value: str | float) -> None:
        if self._exported:
            self._exported.set_attribute(key, value)

    def fail(self, kind: str) -> None:
        if self._exported:
            from opentelemetry.trace import StatusCode

            self._exported.set_attribute("error.type", kind)
            self._exported.set_status(StatusCode.ERROR)

    def __enter__(self) -> Self:
        self._outer = _current.get()
        _current.set(self.traceparent)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        _current.set(self._outer)  # not `reset`, which fails in a generator that another task closes
        if self._exported:
            if kind:
                self.fail(kind.__name__)
            self._exported.end()
