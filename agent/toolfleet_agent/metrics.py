"""The agent's metrics. Every label value comes from its config, never from a caller or a model."""

from prometheus_client import Counter, Gauge, Histogram

_BUCKETS = (0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 120, 300)

RUNS = Counter("toolfleet_agent_runs", "Runs, by how they ended.", ["stop"])
RUN_SECONDS = Histogram("toolfleet_agent_run_duration_seconds", "The duration of runs.", buckets=_BUCKETS)
IN_FLIGHT = Gauge("toolfleet_agent_runs_in_flight", "Runs under way.")
REFUSALS = Counter("toolfleet_agent_refusals", "Requests refused before any run, by HTTP status.", ["status"])
MODEL_REQUESTS = Counter("toolfleet_agent_model_requests", "Model requests, after retries.", ["model", "outcome"])
MODEL_SECONDS = Histogram(
    "toolfleet_agent_model_duration_seconds", "The duration of answered model requests.", ["model"], buckets=_BUCKETS
)
TOKENS = Counter("toolfleet_agent_tokens", "Tokens used.", ["model", "kind"])
TOOL_CALLS = Counter("toolfleet_agent_tool_calls", "Tool calls.", ["server", "tool", "outcome"])
TOOL_SECONDS = Histogram(
    "toolfleet_agent_tool_duration_seconds", "The duration of tool calls.", ["server"], buckets=_BUCKETS
)
APPROVALS = Counter("toolfleet_agent_approvals", "Approvals that were asked for, given and refused.", ["outcome"])
TOOLS = Gauge("toolfleet_agent_tools", "Tools in the toolbox.")
