"""The operator's Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client import REGISTRY, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from toolfleet_operator.kinds import RESOURCES, Key

API_REQUESTS = Counter("toolfleet_operator_api_requests", "Requests to the Kubernetes API.", ["method", "resource"])
RECONCILES = Histogram("toolfleet_operator_reconcile_seconds", "The duration of reconciles.", ["kind", "outcome"])
QUEUE = Gauge("toolfleet_operator_queue_length", "Resources that wait for a reconcile.")
LEADER = Gauge("toolfleet_operator_leader", "1 in the replica that holds the lease.")
UNENFORCED = Gauge("toolfleet_operator_network_policy_unenforced", "1 if the cluster ignores NetworkPolicy.")
HELD_CALLS = Gauge("toolfleet_operator_waiting_calls", "Calls that wait for a sleeping server.")


class Conditions(Collector):
    """A Gauge would cost several kilobytes for each resource."""

    def __init__(self) -> None:
        self.holding: dict[Key, list[str]] = {}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        labels = ["kind", "resource_namespace", "name", "condition"]
        family = GaugeMetricFamily("toolfleet_operator_condition", "1 for each condition that holds.", labels=labels)
        for key, conditions in self.holding.items():
            for condition in conditions:
                family.add_metric([RESOURCES[key.role].name, *key.ref, condition], 1)
        yield family


CONDITIONS = Conditions()
REGISTRY.register(CONDITIONS)
