"""A server's replicas, and its sleep."""

import time

from toolfleet_api.config import Problem
from toolfleet_api.server import MCPServer
from toolfleet_operator.autoscale import HANDOVER, Scaler
from toolfleet_operator.build.service import activator_slice
from toolfleet_operator.context import Context, Notes
from toolfleet_operator.kinds import SLICE
from toolfleet_operator.rollout import live_deployment
from toolfleet_operator.verdict import Verdict
from toolfleet_operator.view import key_of


def may_sleep(server: MCPServer) -> bool:
    return bool(server.spec.autoscale and server.spec.autoscale.min == 0 and not server.spec.suspend)


def replicas(ctx: Context, server: MCPServer, notes: Notes, settled: bool) -> int:
    """A server sleeps only when `settled`: its catalog is known, and no rollout is under way."""
    spec, now = server.spec, time.monotonic()
    if spec.suspend or not spec.autoscale:
        notes.scaler = None
        return 0 if spec.suspend else spec.replicas
    current = live_deployment(ctx, server).get("spec", {}).get("replicas", 0)
    states = [pod.state for pod in notes.pods if pod.ready and pod.state]
    calls = [now - state.idle_seconds for state in states] + list(filter(None, [ctx.view.wanted_at.get(server.ref)]))
    if notes.waiting_calls or not settled or (current and not states):
        calls.append(now)
    notes.scaler = notes.scaler or Scaler()
    in_flight = sum(state.in_flight for state in states)
    return notes.scaler.replicas(spec.autoscale, current, in_flight, max(calls, default=None), now)


async def route(ctx: Context, server: MCPServer, notes: Notes, count: int, verdict: Verdict) -> None:
    """Leads the Service to the activator from before the last pod goes until after the first is back."""
    key, now = key_of(server), time.monotonic()
    sleeper = may_sleep(server) and server.ref in ctx.fleet.catalogs
    routed = bool(ctx.cache.owned(SLICE, key))
    awake = count and any(pod.ready for pod in notes.pods) and not (notes.scaler and notes.scaler.drowsy_since)
    notes.awake_since = (notes.awake_since or now) if awake else None
    handing_back = routed and now - (notes.awake_since or now) < HANDOVER
    needed = sleeper and (not awake or handing_back)
    slices = [activator_slice(server, ctx.site.surroundings.pod_ip)] if needed else []
    await ctx.children.keep_only(SLICE, key, slices)
    if needed and count:
        ctx.queue.add_later(key, 0.5)
    if needed and not verdict.ready and not verdict.stalled:
        message = "Calls wait for a pod that is starting." if count else "The next call wakes the server."
        verdict.ready, verdict.why = True, Problem(reason="Waking" if count else "Sleeping", message=message)
