"""The half of a reconcile that servers and agents share: apply a plan, and say how its pods are doing."""

import asyncio
import time
from dataclasses import dataclass, field

from msgspec.structs import replace

from toolfleet_api import egress, grants, names
from toolfleet_api.config import TLS_FILE, Config, Json, Problem, digest, pack
from toolfleet_api.grants import Resource
from toolfleet_api.names import CLI_ACCOUNT, Ref
from toolfleet_api.text import one_line
from toolfleet_api.workload import Storage
from toolfleet_operator import references, routes
from toolfleet_operator.build import lasting, metadata, secret
from toolfleet_operator.build.deployment import RELEASE, budget, deployment
from toolfleet_operator.build.network_policy import network_policy
from toolfleet_operator.build.pod import CONTENT
from toolfleet_operator.build.service import service
from toolfleet_operator.context import Context, Notes
from toolfleet_operator.kinds import ACCOUNT, BUDGET, CLAIM, CONFIG_MAP, DEPLOYMENT, SERVICE
from toolfleet_operator.pods import REVISION_LABEL, TEMPLATE, Pod, diagnose
from toolfleet_operator.verdict import Stall, Verdict, holds
from toolfleet_operator.view import Need, key_of

MAX_LISTED = 1000  # names in status.tools
STARTING = Problem(reason="Starting", message="Waiting for a pod to take calls.")
_UNENFORCED = "This cluster does not enforce NetworkPolicy: the pods can connect anywhere. Callers still need tokens."


@dataclass
class Plan:
    resource: Resource
    template: Json | None  # None keeps the Deployment's
    replicas: int
    exclusive: bool
    configs: dict[str, Config]  # by revision
    ways: routes.Ways
    files: dict[str, bytes] = field(default_factory=dict)
    targets: list[Resource] = field(default_factory=list)
    storage: Storage | None = None
    problem: Problem | None = None  # what keeps the spec from taking effect
    frozen: bool = False  # the Deployment's template is not fit to start more pods


def ways_out(ctx: Context, resource: Resource, specs: list[Resource], urls: tuple[str, ...] = ()) -> routes.Ways:
    """Also notes what the resource refers to. `specs` are the forms of it that have pods."""
    ways, near = routes.Ways(), resource.ref.near
    every = [*urls, *(url for spec in specs for url in routes.urls_of(spec))]
    every += filter(None, [ctx.site.settings.tracing_endpoint])
    wanted = routes.wanted(resource, every, ctx.site.settings.cluster_domain)
    for route in wanted:
        ways.add(route, ctx.site, lambda ref: ctx.cache.get(SERVICE, ref))
    needs: list[Need] = [(CONFIG_MAP, near(names.CA_CONFIG_MAP)), (ACCOUNT, near(CLI_ACCOUNT))]
    needs += [(SERVICE, Ref(r.namespace, r.name)) for r in wanted if isinstance(r, egress.ServiceRoute)]
    for spec in (resource, *specs):
        needs += [(use.kind, resource.ref._replace(name=use.name)) for use in references.uses(spec)]
    ctx.view.needs(key_of(resource), needs)
    return ways


def tool_fields(tools: list[str]) -> Json:
    return {"tools": [one_line(name, 128) for name in tools[:MAX_LISTED]], "toolCount": len(tools)}


def live_deployment(ctx: Context, resource: Resource) -> Json:
    return ctx.cache.get(DEPLOYMENT, resource.ref.near(names.child(resource))) or {}


def rolled_out(live: Json) -> bool:
    status = live.get("status", {})
    counts = {status.get(name, 0) for name in ("replicas", "updatedReplicas", "readyReplicas")}
    seen = live and (status.get("observedGeneration") == live["metadata"]["generation"] or counts == {0})
    return bool(seen and counts == {live["spec"]["replicas"]})


async def converge(ctx: Context, plan: Plan, notes: Notes) -> Verdict:
    resource, site = plan.resource, ctx.site
    way_out = plan.ways.for_name_server(resource, site)
    packed = {rev: pack(replace(c, host=replace(c.host, egress=way_out))) for rev, c in plan.configs.items()}
    files = plan.files | {secret.config_key(revision): content for revision, content in packed.items()}
    files |= {TLS_FILE: site.tls_pem(resource).encode()} if site.settings.tls else {}
    if sum(map(len, files.values())) > secret.LIMIT:
        raise Stall("TooLarge", "The compressed config is over 1 MiB; list fewer tools.")

    # Grants and network rules come first, and reach the pods whatever else is wrong.
    policy = network_policy(
        resource,
        site,
        callers=[agent for agent, _ in grants.users(resource, ctx.fleet)],
        targets=plan.targets,
        rules=plan.ways.rules,
        proxied=bool(plan.ways.hosts) or secret.INSTALL_KEY in files,
    )
    await ctx.children.ensure(secret.secret(resource, files))
    loaded = await _nudge(ctx, resource, notes, {revision: digest(content) for revision, content in packed.items()})
    _, front = await asyncio.gather(*map(ctx.children.ensure, (policy, service(resource, site.settings.tls))))
    for shared in lasting.for_clients(resource.ref.namespace, site.facts.keyring.authority.bundle):
        await ctx.children.ensure(shared)
    if plan.storage and not ctx.cache.get(CLAIM, resource.ref.near(names.private(resource))):
        await ctx.children.ensure(lasting.claim(resource, plan.storage))
    live = await _deploy(ctx, plan, notes)
    await ctx.children.keep_only(BUDGET, key_of(resource), [budget(resource)] if plan.replicas > 1 else [])

    if loaded and notes.admitted != (granted := next(iter(plan.configs.values())).access.grants):
        notes.admitted = granted
        ctx.view.wake_users(resource)
    verdict = _assess(plan, live, notes.pods, loaded)
    if verdict.ready and not await _takes_calls(ctx, resource, notes.pods, front, loaded):
        verdict = Verdict(False, STARTING, reconciling=STARTING)
        ctx.queue.add_later(key_of(resource), 0.05 if loaded else 1)
    if any(pod.lingering for pod in notes.pods):
        ctx.queue.add_later(key_of(resource), 1)
    blocked = sorted({entry for pod in notes.pods if pod.state for entry in pod.state.blocked})
    count = live.get("status", {}).get("replicas", 0)
    verdict.fields = {
        "url": site.url(resource),
        "replicas": count,
        "readyReplicas": min(sum(pod.ready for pod in notes.pods), count),
        "selector": ",".join(f"{label}={value}" for label, value in metadata.serving(resource).items()),
        "blockedEgress": blocked[:20],
        "warnings": plan.ways.warnings + ([_UNENFORCED] if ctx.policy_ignored else []),
    }
    return verdict


async def _takes_calls(ctx: Context, resource: Resource, pods: list[Pod], front: Json, loaded: bool) -> bool:
    """Tried before status first says so of a URL. The URL changes when the chart turns TLS on or off."""
    status, tls = ctx.view.status(resource), ctx.site.settings.tls
    if holds(status, "Ready") and status.get("url") == ctx.site.url(resource):
        return True
    alike = all(pod.speaks_tls == tls for pod in pods if pod.serving or pod.lingering)
    return loaded and alike and await ctx.probes.reachable(resource, front["spec"]["clusterIP"])


async def _nudge(ctx: Context, resource: Resource, notes: Notes, configs: dict[str, str]) -> bool:
    """Hurries the new config to the pods, and says whether all ready ones have it."""
    now, before, loaded = time.monotonic(), notes.nudged, True
    notes.nudged = {}
    for pod in notes.pods:
        config = configs.get(pod.revision)
        if config is None or (pod.state and pod.state.config == config):
            continue
        loaded &= not pod.ready
        if pod.state or (pod.fault and pod.ready):
            last = before.get(pod.name)
            # The kubelet may not have seen the new Secret when it saw the last nudge.
            if last is None or last[0] != config or now - last[1] >= last[2]:
                last = (config, now, min(last[2] * 2, 300) if last and last[0] == config else 1)
                await ctx.kube.refresh_volumes(pod.obj, f"{config}-{int(time.time())}")
            notes.nudged[pod.name] = last
            ctx.queue.add_later(key_of(resource), last[1] + last[2] - now)
    return loaded


async def _deploy(ctx: Context, plan: Plan, notes: Notes) -> Json:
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


def _assess(plan: Plan, live: Json, pods: list[Pod], loaded: bool) -> Verdict:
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
    why = Problem(reason="Serving", message=f"{ready} of {live.get('spec', {}).get('replicas')} pods take calls.")
    done = rolled_out(live) and loaded and not any(pod.lingering and pod.template != template for pod in pods)
    return Verdict(True, why, reconciling=None if done else rolling, stalled=stalled)


def _of_deployment(live: Json) -> Problem | None:
    for condition in live.get("status", {}).get("conditions", []):
        if condition["type"] == "ReplicaFailure":
            return Problem(reason="PodRefused", message=condition["message"])
        if condition.get("reason") == "ProgressDeadlineExceeded":
            message = "No new pod has become ready in 10 minutes; see `kubectl describe pods`."
            return Problem(reason="RolloutStuck", message=message)
    return None
