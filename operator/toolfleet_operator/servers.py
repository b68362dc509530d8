"""Reconciles an MCPServer."""

import gzip

from msgspec.structs import replace

from toolfleet_api import config, grants, names, resolver
from toolfleet_api.config import Json, Problem, encode
from toolfleet_api.server import MCPServer
from toolfleet_api.text import one_line
from toolfleet_operator import acceptance, references, revisions, routes, sandbox, scaling, workloads
from toolfleet_operator.assessment import STARTING
from toolfleet_operator.build import records, secret, server_pod
from toolfleet_operator.context import Context, Notes
from toolfleet_operator.kinds import CONFIG_MAP
from toolfleet_operator.plan import Plan
from toolfleet_operator.pods import diagnose, last_failure
from toolfleet_operator.revisions import History, Revision, Step
from toolfleet_operator.rollout import live_deployment, rolled_out
from toolfleet_operator.verdict import Verdict
from toolfleet_operator.view import key_of
from toolfleet_operator.wanted import wanted_revision

_CHECKING = Problem(reason="CheckingRevision", message="A pod of the new revision is starting, to show its tools.")


async def reconcile(ctx: Context, server: MCPServer, notes: Notes) -> Verdict:
    history, stopped = ctx.view.histories.get(server.ref, History()), server.spec.stopped
    inputs = references.read(server, ctx.cache)
    wanted, problem = wanted_revision(ctx, server, notes, history, inputs)

    step, too_large = await acceptance.advance(ctx, server, notes, history, wanted, inputs.exclusive)
    if step.history.accepted and (step.history != history or not ctx.view.records(server)):
        await acceptance.record(ctx, server, step.history)

    candidate = None if stopped else step.candidate
    plan = _plan(ctx, server, notes, step.history, wanted, candidate)
    plan.problem = problem or plan.problem or too_large
    verdict = await workloads.converge(ctx, plan, notes)
    catalog = ctx.fleet.catalogs.get(server.ref)
    entries = [records.registry_entry(server, catalog, ctx.site.url(server))] if catalog is not None else []
    await ctx.children.keep_only(CONFIG_MAP, key_of(server), entries)
    trouble = await _try_out(ctx, server, notes, candidate)
    await scaling.route(ctx, server, notes, plan.replicas, verdict)

    if not stopped and catalog is None:
        why = verdict.stalled or STARTING
        verdict.ready, verdict.why, verdict.reconciling = False, why, STARTING
    if not stopped and (candidate or not wanted or len(step.history.accepted) > 1):
        verdict.reconciling = verdict.reconciling or _CHECKING
    if len(step.history.accepted) > 1 and rolled_out(live_deployment(ctx, server)):
        ctx.queue.add_later(key_of(server), 0.5)  # at zero replicas, no event tells that the rollout is over
    verdict.stalled = verdict.stalled or trouble
    _describe(ctx, server, notes, step, verdict)
    if not (wanted or problem):  # its image is being looked up, so whatever has stalled is of an earlier spec
        verdict.stalled, verdict.fields["held"] = None, None
    return verdict


def _plan(
    ctx: Context, server: MCPServer, notes: Notes, history: History, wanted: Revision | None, candidate: Revision | None
) -> Plan:
    running = list(history.accepted) or [wanted or Revision(source=revisions.source_of(server.spec))]
    everything = [*running, *([candidate] if candidate else [])]
    forms = {revision.id: revision.applied_to(server) for revision in everything}
    latest, form = running[-1], forms[running[-1].id]
    content, missing, exclusive = references.read(form, ctx.cache)
    forbidden = sandbox.check(form, ctx.site.settings.sandbox)
    startable = (history.accepted or wanted) and not missing and not forbidden

    # A stopping pod of an earlier revision still needs its way out.
    present = {pod.revision for pod in notes.pods}
    notes.forms = {revision: old for revision, old in notes.forms.items() if revision in present} | forms
    ways = workloads.ways_out(ctx, server, list(notes.forms.values()))
    files = {secret.lock_key(r.id): gzip.compress(r.lock.encode(), mtime=0) for r in everything if r.lock}
    if installing := [one for one in forms.values() if one.spec.uvx or one.spec.npx]:
        files[secret.INSTALL_KEY] = encode(routes.for_installer(installing[-1], ways, ctx.site))

    replicas = scaling.replicas(ctx, server, notes, settled=len(history.accepted) == 1)
    if exclusive and (replicas > 1 or (server.spec.autoscale and server.spec.autoscale.max > 1)):
        ways.warnings.append("Only one pod runs, since the server has a ReadWriteOnce volume.")
    if exclusive or not history.accepted:  # the first pod chooses the package versions for all
        replicas = min(replicas, 1)
    return Plan(
        resource=server,
        template=server_pod.template(form, latest, ctx.site.settings, content, exclusive) if startable else None,
        replicas=replicas,
        exclusive=exclusive,
        configs={revision.id: _gateway_config(ctx, forms[revision.id], revision) for revision in everything},
        ways=ways,
        files=files,
        storage=form.spec.oauth.storage if form.spec.oauth and references.keeps_tokens(form) else None,
        problem=None if candidate else missing,  # an edit may replace a Secret, and delete the old one
        frozen=not (startable or history.accepted),
    )


def _gateway_config(ctx: Context, server: MCPServer, revision: Revision) -> config.GatewayConfig:
    baseline = config.Baseline(tools=revision.tools, pin_descriptions=server.spec.upgrades.pin_descriptions)
    return replace(
        resolver.gateway_config(server, ctx.fleet, ctx.site, config.Launched(directory=server_pod.RUN)),
        baseline=None if revision.catalog is None else baseline,
        lock_file=server_pod.LOCK_FILE if server.spec.uvx or server.spec.npx else None,
    )


async def _try_out(ctx: Context, server: MCPServer, notes: Notes, candidate: Revision | None) -> Problem | None:
    """Keeps one pod of the candidate revision, and says what is wrong with it."""
    desired: Json = {}
    if candidate:
        template = server_pod.template(server, candidate, ctx.site.settings, candidate.inputs, exclusive=False)
        desired = server_pod.candidate(server, template)
        await ctx.children.ensure(desired)
    problem = None
    for pod in notes.pods:
        if not pod.candidate:
            continue
        if not desired or pod.name != desired["metadata"]["name"] or pod.ended:
            await ctx.children.delete(pod.obj)
        elif found := diagnose(pod):
            problem = replace(found, message=f"The new revision does not start, so the old one serves. {found.message}")
    return problem


def _describe(ctx: Context, server: MCPServer, notes: Notes, step: Step, verdict: Verdict) -> None:
    verdict.fields["lastFailure"] = last_failure([pod for pod in notes.pods if pod.serving])
    if (catalog := ctx.fleet.catalogs.get(server.ref)) is not None:
        verdict.fields |= workloads.tool_fields([tool["name"] for tool in catalog.tools])
        verdict.fields |= {"registry": names.registry(server.ref.name), "revision": step.history.accepted[-1].id}
    if held := step.history.held:
        agents = [str(ref) for ref, grant in notes.dependents.granted.items() if step.affects(grant)]
        changes, digest = [one_line(str(change)) for change in step.changes[:20]], step.approval
        verdict.fields["held"] = {"digest": digest, "changes": changes, "agents": agents}
        others = [
            caller.oidc.issuer if caller.oidc else caller.service_account
            for caller in server.spec.access
            if step.affects(grants.grant_of(caller))
        ]
        running = held.id == step.history.accepted[-1].id
        named = "; ".join(changes[:2]) + (f"; and {len(step.changes) - 2} more" if changes[2:] else "")
        message = (
            f"{'The changed tools are withheld' if running else 'The upgrade is held'}: {named}. "
            f"Used by: {', '.join([*agents, *filter(None, others)][:5]) or 'Agents that spec.access admits'}. "
            f"Run `toolfleet approve -n {server.ref.namespace} {server.ref.name} --digest={digest}`, "
            "or change the server back."
        )
        verdict.stalled = verdict.stalled or Problem(reason="UpgradeHeld", message=message)
