"""A workload's NetworkPolicy: closed both ways, except as derived."""

from collections import defaultdict
from collections.abc import Iterable

from toolfleet_api import egress, names
from toolfleet_api.config import Json
from toolfleet_api.grants import Resource
from toolfleet_operator.build import metadata
from toolfleet_operator.facts import PROXY
from toolfleet_operator.kinds import NETWORK_POLICY
from toolfleet_operator.site import ClusterSite

ACTIVATOR_PORT = 8443


def tcp(port: int) -> list[Json]:
    return [{"protocol": "TCP", "port": port}]


def pods_in(namespace: str, labels: dict[str, str]) -> Json:
    peer = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}
    return peer | ({"podSelector": {"matchLabels": labels}} if labels else {})


def pods_of(resources: Iterable[Resource]) -> list[Json]:
    groups = defaultdict(set)
    for resource in resources:
        groups[resource.ref.namespace, names.pod_label(resource.role)].add(resource.ref.name)
    return [
        pods_in(namespace, {})
        | {"podSelector": {"matchExpressions": [{"key": label, "operator": "In", "values": sorted(members)}]}}
        for (namespace, label), members in sorted(groups.items())
    ]


def network_policy(
    resource: Resource,
    site: ClusterSite,
    *,
    callers: Iterable[Resource],
    targets: list[Resource],
    rules: list[Json],
    proxied: bool,
) -> Json:
    spec, settings = resource.spec, site.settings
    operator = pods_in(settings.namespace, {"app.kubernetes.io/name": "toolfleet-operator"})
    # Replicas of a server pass a session's requests to the one that has its process.
    siblings = [resource] if resource.role == "server" else []
    sources = [operator, *pods_of([*callers, *siblings])]
    sources += [
        pods_in(resource.ref.near(caller.service_account).namespace, caller.pod_labels)
        for caller in spec.access
        if caller.service_account
    ]
    sources += [pods_in(spec.expose.from_namespace, spec.expose.pod_labels)] if spec.expose else []
    ingress = [{"from": sources, "ports": tcp(names.PORT)}]
    ingress += [{"from": settings.scrapers, "ports": tcp(names.METRICS_PORT)}] if settings.scrapers else []

    out = [*rules, _dns(site)] if rules or targets else []
    out += [{"to": pods_of([*targets, *siblings]), "ports": tcp(names.PORT)}] if targets or siblings else []
    out += [{"to": [operator], "ports": tcp(ACTIVATOR_PORT)}] if targets else []
    if proxied:
        proxy = pods_in(settings.namespace, {"app.kubernetes.io/name": PROXY})
        out.append({"to": [proxy], "ports": tcp(egress.PROXY_PORT)})
    return metadata.child(NETWORK_POLICY, resource) | {
        "spec": {
            "podSelector": {"matchLabels": metadata.identity(resource)},
            "policyTypes": ["Ingress", "Egress"],
            "ingress": ingress,
            "egress": out,
        }
    }


def _dns(site: ClusterSite) -> Json:
    """The address matters where a cache on the node answers."""
    address = egress.alone(site.surroundings.name_server.rpartition(":")[0].strip("[]"))
    rule = site.settings.dns_rule
    return rule | {"to": [*rule.get("to", []), {"ipBlock": {"cidr": address}}]}
