"""The operator's Prometheus metrics."""

from prometheus_client import Counter, Gauge, Histogram

API_REQUESTS = Counter("toolfleet_operator_api_requests", "Requests to the Kubernetes API.", ["method", "resource"])
RECONCILES = Histogram("toolfleet_operator_reconcile_seconds", "The duration of reconciles.", ["kind", "outcome"])
QUEUE = Gauge("toolfleet_operator_queue_length", "Resources that wait for a reconcile.")
LEADER = Gauge("toolfleet_operator_leader", "1 in the replica that holds the lease.")
CONDITIONS = Gauge(
    "toolfleet_operator_condition",
    "1 while a resource's Ready, Reconciling or Stalled condition holds.",
    ["kind", "resource_namespace", "name", "condition"],
)
UNENFORCED = Gauge("toolfleet_operator_network_policy_unenforced", "1 if the cluster ignores NetworkPolicy.")
HELD_CALLS = Gauge("toolfleet_operator_waiting_calls", "Calls that wait for a sleeping server.")
