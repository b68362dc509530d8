"""Reconciles an Agent."""

import base64

from msgspec.structs import replace

from toolfleet_api import egress, grants, names, resolver
from toolfleet_api.agent import Agent, Memory
from toolfleet_api.config import AgentConfig, Config, Json, Problem
from toolfleet_api.grants import Resource
from toolfleet_operator import references, sandbox, workloads
from toolfleet_operator.build import agent_pod
from toolfleet_operator.context import Context, Notes
from toolfleet_operator.kinds import SECRET
from toolfleet_operator.plan import Plan
from toolfleet_operator.rollout import live_deployment
from toolfleet_operator.verdict import Verdict, condition, holds
from toolfleet_operator.view import key_of


async def reconcile(ctx: Context, agent: Agent, notes: Notes) -> Verdict:
    spec, findings = agent.spec, resolver.review(agent, ctx.fleet)
    config = resolver.agent_config(agent, ctx.fleet, ctx.site)
    targets = [target for target, _ in grants.targets(agent, ctx.fleet)]
    memory = resolver.memory_of(agent, ctx.fleet)
    storage = memory.storage if memory and not memory.postgres else None

    ways = workloads.ways_out(ctx, agent, [agent], await _database(ctx, agent, memory))
    ways.services += [names.service_host(target).removesuffix(".svc") for target in targets]
    inputs = references.read(agent, ctx.cache)
    blocker = sandbox.check(agent, ctx.site.settings.sandbox) or inputs.missing
    exclusive = bool(storage) or inputs.exclusive
    if exclusive and spec.replicas > 1:
        ways.warnings.append("Only one pod runs, since it has a ReadWriteOnce volume; for more, set memory.postgres.")
    template = agent_pod.template(agent, ctx.site.settings, inputs.content, stateful=bool(storage), exclusive=exclusive)
    live = live_deployment(ctx, agent).get("spec", {}).get("template")
    plan = Plan(
        resource=agent,
        template=None if blocker else template,
        replicas=0 if spec.suspend or findings.stalled else min(spec.replicas, 1) if exclusive else spec.replicas,
        exclusive=exclusive,
        configs=_by_revision(config, [template, *(pod.obj for pod in notes.pods), *filter(None, [live])]),
        ways=ways,
        targets=targets,
        storage=storage,
        problem=next(iter(findings.stalled), blocker),
    )
    verdict = await workloads.converge(ctx, plan, notes)

    verdict.fields |= workloads.tool_fields(_tool_names(config))
    verdict.fields["warnings"] += findings.warnings[:20]
    if plan.replicas and not verdict.stalled:
        _weigh_tools(ctx, agent, targets, findings, verdict)
    return verdict


def _by_revision(config: AgentConfig, pods: list[Json]) -> dict[str, Config]:
    return {
        agent_pod.revision_of(modules): replace(
            config, local=tuple(t for t in config.local if t.module in (None, *modules))
        )
        for modules in (agent_pod.modules_of(pod["metadata"]) for pod in pods)
    }


async def _database(ctx: Context, agent: Agent, memory: Memory | None) -> tuple[str, ...]:
    """The database's URL, of which only the host and port are used."""
    ref = memory.postgres.url_secret_ref if memory and memory.postgres else None
    found = await ctx.kube.get(SECRET, agent.ref.namespace, ref.name) if ref else None
    if not (ref and found and ref.key in found.get("data", {})):
        return ()
    try:
        place = egress.authority(base64.b64decode(found["data"][ref.key]).decode().strip())
    except ValueError:  # its message would quote the URL; the agent reports the fault
        return ()
    return () if place.startswith(":") else (f"//{place}",)


def _tool_names(config: AgentConfig) -> list[str]:
    listed = [f"{server.name}/{tool['name']}" for server in config.servers for tool in server.catalog.tools]
    return listed + [other.name for other in config.agents] + [t.native or f"{t.module}.*" for t in config.local]


def _weigh_tools(
    ctx: Context, agent: Agent, targets: list[Resource], findings: resolver.Findings, verdict: Verdict
) -> None:
    """An Agent waits for what is missing or on its way, and goes on without what is down."""
    waiting, down, own = list(findings.waiting), [], ctx.view.status(agent)
    settled = holds(own, "Ready") and condition(own, "Ready")["observedGeneration"] == agent.metadata.generation
    for target in targets:
        status, notes = ctx.view.status(target), ctx.notes.get(key_of(target))
        ready = condition(status, "Ready")
        admits = notes and notes.admitted and notes.admitted.get(grants.caller_name(agent.ref))
        if ready.get("status") == "False" and (settled or not holds(status, "Reconciling")):
            down.append(f"{key_of(target)} is not ready ({ready['reason']})")
        elif not settled and not (holds(status, "Ready") and admits == (grants.granted(agent, target),)):
            waiting.append(
                Problem(reason="WaitingForTools", message=f"Waiting for {key_of(target)} to take its calls.")
            )
    if down and len(down) == len(targets) and not any(entry.native or entry.python for entry in agent.spec.tools):
        verdict.ready, verdict.why = False, Problem(reason="ToolsDown", message=f"{'; '.join(down[:5])}.")
        verdict.reconciling = None
    elif waiting:
        verdict.reconciling = waiting[0]
        if findings.waiting or not holds(own, "Ready"):
            verdict.ready, verdict.why = False, waiting[0]
    verdict.fields["warnings"] += [f"{line}." for line in down[:20]]
