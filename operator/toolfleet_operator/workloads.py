"""The half of a reconcile that servers and agents share: apply a plan, and say how its pods are doing."""

import asyncio
import time

from msgspec.structs import replace

from toolfleet_api import egress, grants, names
from toolfleet_api.config import TLS_FILE, Json, digest, pack
from toolfleet_api.grants import Resource
from toolfleet_api.names import CLI_ACCOUNT, Ref
from toolfleet_api.text import one_line
from toolfleet_operator import references, rollout, routes
from toolfleet_operator.assessment import STARTING, assess, takes_calls
from toolfleet_operator.build import lasting, metadata, secret
from toolfleet_operator.build.deployment import budget
from toolfleet_operator.build.network_policy import network_policy
from toolfleet_operator.build.service import service
from toolfleet_operator.context import Context, Notes
from toolfleet_operator.kinds import ACCOUNT, BUDGET, CLAIM, CONFIG_MAP, SERVICE
from toolfleet_operator.plan import Plan
from toolfleet_operator.verdict import Stall, Verdict
from toolfleet_operator.view import Need, key_of

MAX_LISTED = 1000  # names in status.tools
_UNENFORCED = "This cluster does not enforce NetworkPolicy: the pods can connect anywhere. Callers still need tokens."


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
    live = await rollout.deploy(ctx, plan, notes)
    await ctx.children.keep_only(BUDGET, key_of(resource), [budget(resource)] if plan.replicas > 1 else [])

    if loaded and notes.admitted != (granted := next(iter(plan.configs.values())).access.grants):
        notes.admitted = granted
        ctx.view.wake_users(resource)
    verdict = assess(plan, live, notes.pods, loaded)
    if verdict.ready and not await takes_calls(ctx, resource, notes.pods, front, loaded):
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
