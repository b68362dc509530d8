"""Reconciles an Agent."""

import base64

from toolfleet_api import egress, grants, names, resolver
from toolfleet_api.agent import Agent
from toolfleet_api.config import AgentConfig, Problem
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
    targets = [target for target, _ in grants.targets(agent, ctx.fleet)]
    memory = resolver.memory_of(agent, ctx.fleet)
    storage = memory.storage if memory and not memory.postgres else None

    inputs = references.read(agent, ctx.cache)
    blocker = sandbox.check(agent, ctx.site.settings.sandbox) or inputs.missing
    exclusive = bool(storage) or inputs.exclusive
    template = agent_pod.template(agent, ctx.site.settings, inputs.content, stateful=bool(storage), exclusive=exclusive)
    live = live_deployment(ctx, agent).get("spec", {}).get("template")
    forms = agent_pod.forms(agent, template, [*(pod.obj for pod in notes.pods), *filter(None, [live])])
    configs = {revision: resolver.agent_config(form, ctx.fleet, ctx.site) for revision, form in forms.items()}

    databases = [url for form in forms.values() for url in await _database(ctx, form)]
    ways = workloads.ways_out(ctx, agent, list(forms.values()), tuple(databases))
    ways.services += [names.service_host(target).removesuffix(".svc") for target in targets]
    if exclusive and spec.replicas > 1:
        ways.warnings.append("Only one pod runs, since it has a ReadWriteOnce volume; for more, set memory.postgres.")
    plan = Plan(
        resource=agent,
        template=None if blocker else template,
        replicas=0 if spec.suspend or findings.stalled else min(spec.replicas, 1) if exclusive else spec.replicas,
        exclusive=exclusive,
        configs=configs,
        ways=ways,
        targets=targets,
        storage=storage,
        problem=next(iter(findings.stalled), blocker),
    )
    verdict = await workloads.converge(ctx, plan, notes)

    verdict.fields |= workloads.tool_fields(_tool_names(next(iter(configs.values()))))
    verdict.fields["warnings"] += findings.warnings[:20]
    if plan.replicas and not verdict.stalled:
        _weigh_tools(ctx, agent, targets, findings, verdict)
    return verdict


async def _database(ctx: Context, agent: Agent) -> tuple[str, ...]:
    """The database's URL, of which only the host and port are used."""
    memory = agent.spec.memory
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
