"""Feeds what a server's pods show to `revisions`, and stores what that decides."""

import asyncio
import time

from msgspec.structs import replace

from toolfleet_api import config, grants, registry, resolver
from toolfleet_api.config import Catalog, Problem
from toolfleet_api.server import MCPServer
from toolfleet_operator import revisions
from toolfleet_operator.build import records
from toolfleet_operator.context import Context, Notes
from toolfleet_operator.pods import REVISION_LABEL
from toolfleet_operator.revisions import History, Revision, Step
from toolfleet_operator.rollout import live_deployment, rolled_out
from toolfleet_operator.view import key_of


async def advance(
    ctx: Context, server: MCPServer, notes: Notes, history: History, wanted: Revision | None, exclusive: bool
) -> tuple[Step, Problem | None]:
    current = [pod for pod in notes.pods if not pod.candidate or (wanted and pod.inputs == wanted.inputs)]
    seen = {
        pod.revision: found
        for pod in sorted(current, key=lambda pod: pod.changed_at)  # where pods differ, the latest news wins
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
    notes.dependents.update(server, ctx.fleet, holding=history.held is not None, now=time.monotonic())
    if notes.dependents.awaited:
        ctx.queue.add_later(key_of(server), min(notes.dependents.awaited.values()) - time.monotonic())
    held_by = [*notes.dependents.granted.values(), *map(grants.grant_of, server.spec.access)]
    step = await asyncio.to_thread(
        revisions.advance,
        history,
        wanted,
        observe,
        in_place=bool(server.spec.url) or exclusive,
        in_use=lambda tool: config.enabled(tool, rules) and any(grant.allows("tools", tool) for grant in held_by),
        spec=server.spec,
    )
    live = live_deployment(ctx, server)
    latest = step.history.accepted[-1].id if step.history.accepted else None
    done = rolled_out(live) and live["spec"]["template"]["metadata"]["labels"][REVISION_LABEL] == latest
    kept = revisions.pruned(step.history, {pod.revision for pod in notes.pods}, done)
    return Step(kept, step.candidate, step.changes), too_large


def _fits(catalog: Catalog) -> bool:
    return len(config.pack(catalog)) <= registry.PACKED_LIMIT


async def record(ctx: Context, server: MCPServer, history: History) -> None:
    old = ctx.view.records(server)
    await ctx.children.ensure(records.history_entry(server, history, old[-1]["revision"] + 1 if old else 1))
    for superseded in old:
        await ctx.children.delete(superseded)
