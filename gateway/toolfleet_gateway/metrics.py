"""The gateway's Prometheus metrics. No label takes a value that a client can choose."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import REGISTRY, Counter, Gauge, Metric, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from toolfleet_runtime.mcp import NAMED_BY

MAX_TOOLS = 200  # further tools count as "other"
_METHODS = {
    *NAMED_BY,
    "tools/list",
    "resources/list",
    "resources/templates/list",
    "prompts/list",
    "completion/complete",
    "initialize",
    "server/discover",
}
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 300, math.inf)

disable_created_metrics()  # type: ignore[no-untyped-call]
IN_FLIGHT = Gauge("toolfleet_gateway_in_flight", "Requests in flight.")
READY = Gauge("toolfleet_gateway_ready", "1 if the server answers.")
PROCESSES = Gauge("toolfleet_gateway_processes", "Server processes, or sessions with an HTTP server.")
CRASHES = Counter("toolfleet_gateway_crashes", "Server processes that ended unasked.")
EVICTIONS = Counter("toolfleet_gateway_evictions", "Idle processes that were stopped to make room.")
BREAKERS = Gauge("toolfleet_gateway_breakers_open", "Circuits, one for each caller and tool, that are open.")
RETRIES = Counter("toolfleet_gateway_retries", "Calls that were repeated under a tool's policy.")
CACHE = Counter("toolfleet_gateway_cache_lookups", "Lookups of cached results.", ["result"])


class _Calls(Collector):
    """Plain numbers, since the library's own take three locks for each call."""

    def __init__(self) -> None:
        self._tools: set[str] = set()
        self._series: dict[tuple[str, str, str], list[float]] = {}  # a count for each bucket, then the sum

    def observe(self, method: str, tool: str, outcome: str, seconds: float) -> None:
        """`tool` is empty unless the server lists it."""
        if not (series := self._series.get((method, tool, outcome))):
            if len(self._tools) < MAX_TOOLS and len(tool) <= 128:
                self._tools.add(tool)
            labels = method if method in _METHODS else "other", tool if not tool or tool in self._tools else "other"
            series = self._series.setdefault((*labels, outcome), [0] * (len(_BUCKETS) + 1))
        series[bisect_left(_BUCKETS, seconds)] += 1
        series[-1] += seconds

    def collect(self) -> Iterator[Metric]:
        labels = ["method", "tool", "outcome"]
        calls = CounterMetricFamily("toolfleet_gateway_calls", "Requests answered or refused.", labels=labels)
        times = HistogramMetricFamily("toolfleet_gateway_call_duration_seconds", "Time to answer.", labels=labels[:2])
        by_tool: dict[tuple[str, str], list[list[float]]] = {}
        for key, series in self._series.items():
            calls.add_metric(key, sum(series[:-1]))
            by_tool.setdefault(key[:2], []).append(series)
        for tool, outcomes in by_tool.items():
            *counts, seconds = map(sum, zip(*outcomes, strict=True))
            times.add_metric(tool, list(zip(map(floatToGoString, _BUCKETS), accumulate(counts), strict=True)), seconds)
        yield from (calls, times)


REGISTRY.register(_calls := _Calls())
observe = _calls.observe
