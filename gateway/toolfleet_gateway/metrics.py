"""The gateway's Prometheus metrics. No label takes a value that a client can choose."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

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
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 300)

disable_created_metrics()  # type: ignore[no-untyped-call]
CALLS = Counter("toolfleet_gateway_calls", "Requests that were answered or refused.", ["method", "tool", "outcome"])
DURATION = Histogram("toolfleet_gateway_call_duration_seconds", "Time to answer.", ["method", "tool"], buckets=_BUCKETS)
IN_FLIGHT = Gauge("toolfleet_gateway_in_flight", "Requests in flight.")
READY = Gauge("toolfleet_gateway_ready", "1 if the server answers.")
PROCESSES = Gauge("toolfleet_gateway_processes", "Server processes, or sessions with an HTTP server.")
CRASHES = Counter("toolfleet_gateway_crashes", "Server processes that ended unasked.")
EVICTIONS = Counter("toolfleet_gateway_evictions", "Idle processes that were stopped to make room.")
BREAKERS = Gauge("toolfleet_gateway_breakers_open", "Circuits, one for each caller and tool, that are open.")
RETRIES = Counter("toolfleet_gateway_retries", "Calls that were repeated under a tool's policy.")
CACHE = Counter("toolfleet_gateway_cache_lookups", "Lookups of cached results.", ["result"])

_tools: set[str] = set()
_series: dict[tuple[str, str, str], tuple[Counter, Histogram]] = {}


def observe(method: str, tool: str, outcome: str, seconds: float) -> None:
    """`tool` is empty unless the server lists it."""
    if not (series := _series.get((method, tool, outcome))):
        method = method if method in _METHODS else "other"
        if len(_tools) < MAX_TOOLS and len(tool) <= 128:
            _tools.add(tool)
        tool = tool if not tool or tool in _tools else "other"
        series = _series[method, tool, outcome] = CALLS.labels(method, tool, outcome), DURATION.labels(method, tool)
    series[0].inc()
    series[1].observe(seconds)
