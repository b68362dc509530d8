"""A workload's Deployment, and the budget that guards it."""

from toolfleet_api.config import Json
from toolfleet_api.names import GROUP
from toolfleet_api.workload import Workload
from toolfleet_operator.build import metadata
from toolfleet_operator.kinds import BUDGET, DEPLOYMENT

RELEASE = f"{GROUP}/release"
_ASKED = f"{GROUP}/replicas"


def deployment(resource: Workload, template: Json, replicas: int, exclusive: bool, release: str, live: Json) -> Json:
    """Replicas that an autoscaler has set on the Deployment itself stay, until ours change."""
    theirs = live.get("autoscaled") and live["metadata"]["annotations"].get(_ASKED) == str(replicas)
    rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"}}
    spec = {
        "selector": {"matchLabels": metadata.serving(resource)},
        "strategy": {"type": "Recreate"} if exclusive else rolling,
        "revisionHistoryLimit": 1,
        "template": template,
    }
    head = metadata.child(DEPLOYMENT, resource)
    head["metadata"]["annotations"] = {RELEASE: release, _ASKED: str(replicas)}
    return head | {"spec": spec | ({} if theirs and replicas and not exclusive else {"replicas": replicas})}


def budget(resource: Workload) -> Json:
    spec = {"selector": {"matchLabels": metadata.serving(resource)}, "unhealthyPodEvictionPolicy": "AlwaysAllow"}
    return metadata.child(BUDGET, resource) | {"spec": spec | {"maxUnavailable": 1}}
