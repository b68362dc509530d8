"""Applies a workload's Deployment. A new release of the chart reaches only a few at a time."""

from toolfleet_api import names
from toolfleet_api.config import Json
from toolfleet_api.grants import Resource
from toolfleet_operator.build.deployment import RELEASE, deployment
from toolfleet_operator.context import Context, Notes
from toolfleet_operator.kinds import DEPLOYMENT
from toolfleet_operator.plan import Plan
from toolfleet_operator.pods import CONTENT, REVISION_LABEL, TEMPLATE
from toolfleet_operator.view import key_of


def live_deployment(ctx: Context, resource: Resource) -> Json:
    return ctx.cache.get(DEPLOYMENT, resource.ref.near(names.child(resource))) or {}


def rolled_out(live: Json) -> bool:
    status = live.get("status", {})
    counts = {status.get(name, 0) for name in ("replicas", "updatedReplicas", "readyReplicas")}
    seen = live and (status.get("observedGeneration") == live["metadata"]["generation"] or counts == {0})
    return bool(seen and counts == {live["spec"]["replicas"]})


async def deploy(ctx: Context, plan: Plan, notes: Notes) -> Json:
    resource, key, release = plan.resource, key_of(plan.resource), ctx.site.settings.release
    live, template = live_deployment(ctx, resource), plan.template
    if key in ctx.upgrading and (rolled_out(live) or not plan.replicas):
        ctx.upgrading.discard(key)
    if template and live and _only_the_chart_changed(live, template, release) and any(p.ready for p in notes.pods):
        if len(ctx.upgrading - {key}) < ctx.site.settings.workloads.concurrent_upgrades:
            ctx.upgrading.add(key)
        else:
            template = None
            ctx.queue.add_later(key, 2)
    if template is None:
        if not live:
            return {}
        template, release = live["spec"]["template"], live["metadata"]["annotations"].get(RELEASE, "")
    replicas = min(plan.replicas, live["spec"]["replicas"]) if plan.frozen else plan.replicas
    return await ctx.children.ensure(deployment(resource, template, replicas, plan.exclusive, release, live))


def _only_the_chart_changed(live: Json, template: Json, release: str) -> bool:
    def marks(head: Json) -> tuple[object, ...]:
        annotations = head.get("annotations", {})
        return annotations.get(TEMPLATE), annotations.get(CONTENT), head["labels"].get(REVISION_LABEL)

    old, new = marks(live["spec"]["template"]["metadata"]), marks(template["metadata"])
    return live["metadata"]["annotations"].get(RELEASE) != release and old[0] != new[0] and old[1:] == new[1:]
