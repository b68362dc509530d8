"""The Deployment, its pods and their gateways are heard apart, so any of them can be ahead."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.fleet import server
from toolfleet_api.config import Report, State
from toolfleet_api.names import SERVING_LABEL
from toolfleet_operator.assessment import assess
from toolfleet_operator.plan import Plan
from toolfleet_operator.pods import TEMPLATE, Pod, diagnose
from toolfleet_operator.routes import Ways


def pod(template="new", kubelet=True, gateway=True, fault=None, ready_for=0):
    since = (datetime.now(UTC) - timedelta(seconds=ready_for)).isoformat()
    head = {"labels": {SERVING_LABEL: "true"}, "annotations": {TEMPLATE: template}, "creationTimestamp": since}
    status = {"conditions": [{"type": "Ready", "status": str(kubelet), "lastTransitionTime": since}]}
    state = None if fault else State(version="1", config="1", report=Report(ready=gateway))
    return Pod({"metadata": head | {"name": "stock"}, "status": status}, state, fault=fault)


def reconciling(*pods):
    """Beside a Deployment that counts two ready pods of its newest template, and no others."""
    live = {
        "metadata": {"generation": 2},
        "spec": {"replicas": 2, "template": {"metadata": {"annotations": {TEMPLATE: "new"}}}},
        "status": {"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2},
    }
    plan = Plan(server(replicas=2), template=None, replicas=2, exclusive=False, configs={}, ways=Ways())
    return assess(plan, live, list(pods), loaded=True).reconciling


@pytest.mark.parametrize(
    "others",
    [[], [pod(kubelet=False)], [pod(gateway=False)], [pod("old")], [pod(), pod("old")]],
    ids=["unseen", "unready", "gateway-unready", "old", "one-more"],
)
def test_a_rollout_ends_only_when_the_pods_agree_with_the_deployment(others):
    assert reconciling(pod(), *others).reason == "RollingOut"
    assert reconciling(pod(), pod()) is None


def test_silence_from_before_a_pod_was_ready_is_no_fault():
    assert diagnose(pod(fault="TimeoutError", ready_for=2)) is None
    assert diagnose(pod(fault="TimeoutError", ready_for=60)).reason == "PodUnreachable"
