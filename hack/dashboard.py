"""The Grafana dashboard."""

from typing import Any

_HERE = '{namespace=~"$namespace"}'


def _rate(metric: str, by: str) -> str:
    return f"sum by ({by}) (rate(toolfleet_{metric}{_HERE}[$__rate_interval]))"


def _p95(metric: str, by: str) -> str:
    return f"histogram_quantile(0.95, {_rate(f'{metric}_bucket', f'le, {by}')})"


def _now(metric: str) -> str:
    return f"sum by (workload) (toolfleet_{metric}{_HERE})"


# Title, unit, legend and query.
PANELS = [
    (
        "Resources by condition",
        "short",
        "{{kind}} {{condition}}",
        'sum by (kind, condition) (toolfleet_operator_condition{resource_namespace=~"$namespace"})',
    ),
    (
        "Reconciles",
        "ops",
        "{{outcome}}",
        "sum by (outcome) (rate(toolfleet_operator_reconcile_seconds_count[$__rate_interval]))",
    ),
    ("Calls that wait for a sleeping server", "short", "calls", "sum(toolfleet_operator_waiting_calls)"),
    ("Server requests", "reqps", "{{workload}} {{outcome}}", _rate("gateway_calls_total", "workload, outcome")),
    (
        "Server latency, 95th percentile",
        "s",
        "{{workload}} {{tool}}",
        _p95("gateway_call_duration_seconds", "workload, tool"),
    ),
    ("Server requests in flight", "short", "{{workload}}", _now("gateway_in_flight")),
    ("Server processes", "short", "{{workload}}", _now("gateway_processes")),
    ("Open circuit breakers", "short", "{{workload}}", _now("gateway_breakers_open")),
    ("Cache lookups", "ops", "{{workload}} {{result}}", _rate("gateway_cache_lookups_total", "workload, result")),
    ("Agent runs", "ops", "{{workload}} {{stop}}", _rate("agent_runs_total", "workload, stop")),
    ("Model latency, 95th percentile", "s", "{{model}}", _p95("agent_model_duration_seconds", "model")),
    ("Tokens per second", "short", "{{workload}} {{kind}}", _rate("agent_tokens_total", "workload, kind")),
]


def dashboard() -> dict[str, Any]:
    source = {"type": "prometheus", "uid": "$source"}
    namespaces = "label_values(toolfleet_operator_condition, resource_namespace)"
    return {
        "title": "toolfleet",
        "uid": "toolfleet",
        "schemaVersion": 39,
        "time": {"from": "now-1h", "to": "now"},
        "refresh": "30s",
        "templating": {
            "list": [
                {"name": "source", "type": "datasource", "query": "prometheus"},
                {"name": "namespace", "type": "query", "datasource": source, "query": namespaces, "refresh": 2}
                | {"includeAll": True, "multi": True, "allValue": ".*"},
            ]
        },
        "panels": [
            {
                "id": n + 1,
                "type": "timeseries",
                "title": title,
                "datasource": source,
                "gridPos": {"x": n % 3 * 8, "y": n // 3 * 8, "w": 8, "h": 8},
                "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
                "targets": [{"refId": "A", "expr": query, "legendFormat": legend}],
            }
            for n, (title, unit, legend, query) in enumerate(PANELS)
        ],
    }
