"""Reconciles an MCPServer."""

import asyncio
import gzip
import time

from msgspec.structs import replace

from toolfleet_api import config, grants, names, registry, resolver
from toolfleet_api.config import Catalog, Json, Problem, encode
from toolfleet_api.server import MCPServer
from toolfleet_api.text import one_line
from toolfleet_operator import images, references, revisions, routes, sandbox, scaling, workloads
from toolfleet_operator.build import records, secret, server_pod
from toolfleet_operator.context import Context, Notes
from toolfleet_operator.kinds import CONFIG_MAP, SECRET
from toolfleet_operator.pods import REVISION_LABEL, diagnose, last_failure
from toolfleet_operator.revisions import History, Revision, Step
from toolfleet_operator.verdict import Verdict
from toolfleet_operator.view import key_of
from toolfleet_operator.workloads import Plan

LOOKUP_RETRY = 30
_CHECKING = Problem(reason="CheckingRevision", message="A pod of the new revision is starting, to show its tools.")


async def reconcile(ctx: Context, server: MCPServer, notes: Notes) -> Verdict:
    history = ctx.view.histories.get(server.ref, History())
    stopped = server.spec.suspend or not (server.spec.autoscale or server.spec.replicas)
    wanted, problem = _wanted(ctx, server, notes, history, stopped)

    step, too_large = await _advance(ctx, server, notes, history, wanted)
    if step.history != history:
        await _record(ctx, server, step.history)
    catalog = ctx.fleet.catalogs.get(server.ref)
    entries = [records.registry_entry(server, catalog, ctx.site.url(server))] if catalog is not None else []
    await ctx.children.keep_only(CONFIG_MAP, key_of(server), entries)

    candidate = None if stopped else step.candidate
    plan = _plan(ctx, server, notes, step.history, wanted, candidate)
    plan.problem = problem or plan.problem or too_large
    verdict = await workloads.converge(ctx, plan, notes)
    trouble = await _try_out(ctx, server, notes, candidate)
    await scaling.route(ctx, server, notes, plan.replicas, verdict)

    if not stopped and catalog is None:
        why = verdict.stalled or workloads.STARTING
        verdict.ready, verdict.why, verdict.reconciling = False, why, workloads.STARTING
    if not stopped and (candidate or not wanted or len(step.history.accepted) > 1):
        verdict.reconciling = verdict.reconciling or _CHECKING
    verdict.stalled = verdict.stalled or trouble
    _describe(ctx, server, notes, step, verdict)
    return verdict


def _wanted(
    ctx: Context, server: MCPServer, notes: Notes, history: History, stopped: bool
) -> tuple[Revision | None, Problem | None]:
    """The revision that the spec asks for, unless it may not or cannot start yet."""
    spec, wanted = server.spec, Revision(source=revisions.source_of(server.spec))
    if violation := next(sandbox.violations(server, ctx.site.settings.sandbox), None):
        return None, Problem(reason="NotAllowed", message=violation)
    if missing := references.read(server, ctx.cache).missing:
        return None, missing
    if known := next((r for r in (*history.accepted[::-1], history.held) if r and r.id == wanted.id), None):
        return replace(wanted, image=known.image), None
    if not spec.image or (stopped and not history.accepted):
        return wanted, None
    image = _look_up(ctx, server, notes, wanted)
    if image and not (spec.command or spec.port or image.entrypoint or image.cmd or (spec.args and not image.error)):
        if not image.error:
            return None, Problem(reason="NoCommand", message=f"Image {spec.image} names no command; set spec.command.")
        ctx.queue.add_later(key_of(server), LOOKUP_RETRY)
        message = (
            f"Cannot pull the config of image {spec.image}: {image.error}. Check its name and imagePullSecrets; "
            "if only the nodes can pull it, set spec.command."
        )
        return None, Problem(reason="ImagePullFailed", message=message)
    return replace(wanted, image=replace(image, error=None)) if image else None, None


def _look_up(ctx: Context, server: MCPServer, notes: Notes, wanted: Revision) -> images.Image | None:
    """In the background, so that a slow registry holds no worker."""

    async def inspect() -> images.Image:
        if server.spec.image_pull_policy == "Never":
            return images.Image(error="imagePullPolicy is Never")
        refs = server.spec.image_pull_secrets or []
        secrets = [await ctx.kube.get(SECRET, server.ref.namespace, ref.name) for ref in refs]
        return await images.inspect(server.spec.image or "", list(filter(None, secrets)))

    if notes.lookup and notes.lookup[0] == wanted.id:
        _, since, task = notes.lookup
        if not task.done():
            return None
        image = images.Image(error="a pull Secret cannot be read") if task.exception() else task.result()
        needed = not (server.spec.command or server.spec.port)
        if not (image.error and needed and time.monotonic() - since > LOOKUP_RETRY):
            return image
    else:
        image = None
    notes.lookup = (wanted.id, time.monotonic(), asyncio.create_task(inspect()))
    notes.lookup[2].add_done_callback(lambda _: ctx.queue.add(key_of(server)))
    return image


def _exclusive(ctx: Context, server: MCPServer) -> bool:
    return server_pod.keeps_tokens(server) or references.read(server, ctx.cache).exclusive


async def _advance(
    ctx: Context, server: MCPServer, notes: Notes, history: History, wanted: Revision | None
) -> tuple[Step, Problem | None]:
    seen = {
        pod.revision: found
        for pod in sorted(notes.pods, key=lambda pod: pod.changed_at)  # where pods differ, the latest news wins
        if pod.state and pod.state.report.ready and (found := ctx.probes.discovery(key_of(server), pod))
    }
    known = [revision.catalog for revision in (*history.accepted, history.held) if revision]
    fitting = {revision: found for revision, found in seen.items() if found.catalog in known or _fits(found.catalog)}
    message = f"The server's catalog is over the limit of {registry.PACKED_LIMIT} bytes after compression."
    too_large = Problem(reason="CatalogTooLarge", message=message) if len(fitting) < len(seen) else None

    def observe(revision: Revision) -> Revision | None:
        found = fitting.get(revision.id)
        return replace(revision, catalog=found.catalog, lock=revision.lock or found.lock) if found else None

    wanted = wanted or history.held or next(reversed(history.accepted), None)
    if wanted is None or not (seen or history.accepted):
        return Step(history), too_large
    rules = resolver.tool_rules(server.spec)
    held_by = [grant for _, grant in grants.users(server, ctx.fleet)] + list(map(grants.grant_of, server.spec.access))
    step = await asyncio.to_thread(
        revisions.advance,
        history,
        wanted,
        observe,
        in_place=bool(server.spec.url) or _exclusive(ctx, server),
        in_use=lambda tool: config.enabled(tool, rules) and any(grant.allows("tools", tool) for grant in held_by),
        spec=server.spec,
    )
    live = workloads.live_deployment(ctx, server)
    latest = step.history.accepted[-1].id if step.history.accepted else None
    done = workloads.rolled_out(live) and live["spec"]["template"]["metadata"]["labels"][REVISION_LABEL] == latest
    kept = revisions.pruned(step.history, {pod.revision for pod in notes.pods}, done)
    return Step(kept, step.candidate, step.changes), too_large


def _fits(catalog: Catalog) -> bool:
    return len(config.pack(catalog)) <= registry.PACKED_LIMIT


async def _record(ctx: Context, server: MCPServer, history: History) -> None:
    old = ctx.view.records(server)
    await ctx.children.ensure(records.history_entry(server, history, old[-1]["revision"] + 1 if old else 1))
    for record in old:
        await ctx.children.delete(record)


def _plan(
    ctx: Context, server: MCPServer, notes: Notes, history: History, wanted: Revision | None, candidate: Revision | None
) -> Plan:
    running = list(history.accepted) or [wanted or Revision(source=revisions.source_of(server.spec))]
    everything = [*running, *([candidate] if candidate else [])]
    forms = {revision.id: revision.applied_to(server) for revision in everything}
    latest, form = running[-1], forms[running[-1].id]
    inputs, exclusive = references.read(form, ctx.cache), _exclusive(ctx, form)
    forbidden = next(sandbox.violations(form, ctx.site.settings.sandbox), None)
    startable = (history.accepted or wanted) and not inputs.missing and not forbidden

    ways = workloads.ways_out(ctx, server, list(forms.values()))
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
        template=server_pod.template(form, latest, ctx.site.settings, inputs.content, exclusive) if startable else None,
        replicas=replicas,
        exclusive=exclusive,
        configs={revision.id: _gateway_config(ctx, forms[revision.id], revision) for revision in everything},
        ways=ways,
        files=files,
        storage=form.spec.oauth.storage if form.spec.oauth and server_pod.keeps_tokens(form) else None,
        problem=inputs.missing,
        frozen=not (startable or history.accepted),
    )


def _gateway_config(ctx: Context, server: MCPServer, revision: Revision) -> config.GatewayConfig:
    baseline = config.Baseline(tools=revision.tools, pin_descriptions=server.spec.upgrades.pin_descriptions)
    return replace(
        resolver.gateway_config(server, ctx.fleet, ctx.site, config.Launched(directory=server_pod.RUN)),
        baselines={} if revision.catalog is None else {revision.id: baseline},
        lock_file=server_pod.LOCK_FILE if server.spec.uvx or server.spec.npx else None,
    )


async def _try_out(ctx: Context, server: MCPServer, notes: Notes, candidate: Revision | None) -> Problem | None:
    """Keeps one pod of the candidate revision, and says what is wrong with it."""
    desired: Json = {}
    if candidate:
        content = references.read(server, ctx.cache).content
        desired = server_pod.candidate(
            server, server_pod.template(server, candidate, ctx.site.settings, content, False)
        )
        await ctx.children.ensure(desired)
    problem = None
    for pod in notes.pods:
        if pod.obj["metadata"]["labels"].get(names.SERVING_LABEL) != "false":
            continue
        if not desired or pod.name != desired["metadata"]["name"] or pod.ended:
            await ctx.children.delete(pod.obj)
        elif found := diagnose(pod):
            problem = replace(found, message=f"The new revision does not start, so the old one serves. {found.message}")
    return problem


def _describe(ctx: Context, server: MCPServer, notes: Notes, step: Step, verdict: Verdict) -> None:
    failure = last_failure(notes.pods) or ctx.view.status(server).get("lastFailure")
    verdict.fields["lastFailure"] = failure
    if (catalog := ctx.fleet.catalogs.get(server.ref)) is not None:
        verdict.fields |= workloads.tool_fields([tool["name"] for tool in catalog.tools])
        verdict.fields |= {"registry": names.registry(server.ref.name), "revision": step.history.accepted[-1].id}
    if held := step.history.held:
        agents = [
            str(agent.ref)
            for agent, grant in grants.users(server, ctx.fleet)
            if any(grant.allows("tools", change.tool) for change in step.changes)
        ]
        changes, digest = [one_line(str(change)) for change in step.changes[:20]], revisions.approval_digest(held)
        verdict.fields["held"] = {"digest": digest, "changes": changes, "agents": agents}
        what = "The changed tools are withheld" if held.id == step.history.accepted[-1].id else "The upgrade is held"
        message = (
            f"{what}: {'; '.join(changes[:2])}. Agents that use them: {', '.join(agents[:5]) or 'none'}. "
            f"Run `toolfleet approve -n {server.ref.namespace} {server.ref.name}`, or revert the change."
        )
        verdict.stalled = verdict.stalled or Problem(reason="UpgradeHeld", message=message)
