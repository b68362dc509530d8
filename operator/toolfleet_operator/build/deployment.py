"""A workload's Deployment, and the budget that guards it."""

from toolfleet_api.config import Json
from toolfleet_api.names import GROUP
from toolfleet_api.workload import Workload
from toolfleet_operator.build import metadata
from toolfleet_operator.kinds import BUDGET, DEPLOYMENT

RELEASE = f"{GROUP}/release"


def deployment(resource: Workload, template: Json, replicas: int | None, exclusive: bool, release: str) -> Json:
    """`replicas` is None when an autoscaler sets them on the Deployment itself."""
    rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"}}
    spec = {
        "selector": {"matchLabels": metadata.serving(resource)},
        "strategy": {"type": "Recreate"} if exclusive else rolling,
        "revisionHistoryLimit": 1,
        "template": template,
    }
    head = metadata.child(DEPLOYMENT, resource)
    head["metadata"]["annotations"] = {RELEASE: release}
    return head | {"spec": spec | ({} if replicas is None else {"replicas": replicas})}


def budget(resource: Workload) -> Json:
    spec = {"selector": {"matchLabels": metadata.serving(resource)}, "unhealthyPodEvictionPolicy": "AlwaysAllow"}
    return metadata.child(BUDGET, resource) | {"spec": spec | {"maxUnavailable": 1}}
