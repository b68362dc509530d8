"""The head of every object that belongs to a resource."""

from toolfleet_api import names
from toolfleet_api.config import Json
from toolfleet_api.workload import Workload
from toolfleet_operator.kinds import MANAGED_BY, Kind


def identity(resource: Workload) -> dict[str, str]:
    return {names.pod_label(resource.role): resource.ref.name}


def serving(resource: Workload) -> dict[str, str]:
    return identity(resource) | {names.SERVING_LABEL: "true"}


def unowned(kind: Kind, namespace: str, name: str, labels: dict[str, str] | None = None) -> Json:
    metadata = {"name": name, "namespace": namespace, "labels": MANAGED_BY | (labels or {})}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}


def child(kind: Kind, resource: Workload, name: str = "", labels: dict[str, str] | None = None) -> Json:
    head = unowned(kind, resource.ref.namespace, name or names.child(resource), identity(resource) | (labels or {}))
    owner = {"apiVersion": resource.api_version, "kind": resource.kind, "name": resource.ref.name}
    head["metadata"]["ownerReferences"] = [owner | {"uid": resource.metadata.uid, "controller": True}]
    return head
