"""Says how a workload's pods are doing."""

from msgspec.structs import replace

from toolfleet_api.config import Json, Problem
from toolfleet_api.grants import Resource
from toolfleet_operator.context import Context
from toolfleet_operator.plan import Plan
from toolfleet_operator.pods import TEMPLATE, Pod, diagnose
from toolfleet_operator.rollout import rolled_out
from toolfleet_operator.verdict import Verdict, holds

STARTING = Problem(reason="Starting", message="Waiting for a pod to take calls.")


def assess(plan: Plan, live: Json, pods: list[Pod], loaded: bool) -> Verdict:
    if plan.resource.spec.suspend:
        return Verdict(False, Problem(reason="Suspended", message="spec.suspend is set."), stalled=plan.problem)
    if plan.replicas == 0:
        stopped = Problem(reason="ScaledToZero", message="spec.replicas is 0.")
        return Verdict(False, plan.problem or stopped, stalled=plan.problem)
    template = live["spec"]["template"]["metadata"]["annotations"].get(TEMPLATE) if live else None
    current = [pod for pod in pods if pod.serving and pod.template == template]
    problems = [plan.problem, *map(diagnose, current), _of_deployment(live)]
    stalled = next(filter(None, problems), None)
    ready = sum(pod.ready for pod in pods)
    if not ready:
        return Verdict(False, stalled or STARTING, reconciling=STARTING, stalled=stalled)
    if stalled and not plan.problem and not any(pod.ready for pod in current):
        stalled = replace(stalled, message=f"The new pods do not start, so the old ones serve. {stalled.message}")
    rolling = Problem(reason="RollingOut", message="Waiting for every pod to run the current spec.")
    wanted = live.get("spec", {}).get("replicas")
    why = Problem(reason="Serving", message=f"{ready} of {wanted} pods take calls.")
    # The Deployment's counts can be ahead of what the pods and their gateways have told.
    alike = all(pod.template == template for pod in pods if pod.gets_calls)
    done = rolled_out(live) and loaded and alike and ready == wanted
    return Verdict(True, why, reconciling=None if done else rolling, stalled=stalled)


def _of_deployment(live: Json) -> Problem | None:
    for condition in live.get("status", {}).get("conditions", []):
        if condition["type"] == "ReplicaFailure":
            return Problem(reason="PodRefused", message=condition["message"])
        if condition.get("reason") == "ProgressDeadlineExceeded":
            message = "No new pod has become ready in 10 minutes; see `kubectl describe pods`."
            return Problem(reason="RolloutStuck", message=message)
    return None


async def takes_calls(ctx: Context, resource: Resource, pods: list[Pod], front: Json, loaded: bool) -> bool:
    """Tried before status first says so of a URL. The URL changes when the chart turns TLS on or off."""
    status, tls = ctx.view.status(resource), ctx.site.settings.tls
    if holds(status, "Ready") and status.get("url") == ctx.site.url(resource):
        return True
    alike = all(pod.speaks_tls == tls for pod in pods if pod.gets_calls)
    return loaded and alike and await ctx.probes.reachable(resource, front["spec"]["clusterIP"])
