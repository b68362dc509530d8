"""One reconcile, from the cached resource to its status and events."""

import logging
import time
from datetime import UTC, datetime

from toolfleet_api.config import Json, Problem
from toolfleet_api.grants import Resource
from toolfleet_api.server import MCPServer
from toolfleet_operator import agents, metrics, references, servers
from toolfleet_operator.context import Context, Notes
from toolfleet_operator.kinds import EVENT, POD, RESOURCES, Key
from toolfleet_operator.kube import ApiError
from toolfleet_operator.verdict import Stall, Verdict, holds, next_status, transitions

log = logging.getLogger(__name__)
RETRY = 15  # seconds, for causes that no watch reports
SAME_APPLY = 5  # seconds after an edit in which a missing Secret, ConfigMap or claim may be on its way
_CONCLUDED = ("conditions", "observedGeneration")


async def reconcile(ctx: Context, key: Key) -> None:
    obj, resource = ctx.cache.get(RESOURCES[key.role], key.ref), ctx.view.resource(key)
    if obj is None or (resource is None and key not in ctx.view.invalid):
        ctx.forget(key)
        metrics.CONDITIONS.holding.pop(key, None)
        return
    if time.monotonic() < ctx.terminating.get(key.ref.namespace, 0):
        ctx.queue.add_later(key, 5)
        return
    old, notes = obj.get("status", {}), ctx.notes_for(key, obj["metadata"]["uid"])
    if old.get("observedGeneration") != obj["metadata"]["generation"]:
        notes.edited_at = time.monotonic()
    try:
        if resource is None or key in ctx.view.invalid:
            raise Stall("InvalidSpec", ctx.view.invalid[key])
        verdict = await _act(ctx, key, resource, notes)
    except Stall as stall:
        ready = holds(old, "Ready") and any(pod.ready for pod in notes.pods)
        why = Problem(reason="Serving", message="The pods of an earlier spec take calls.") if ready else stall.problem
        fields = {name: value for name, value in old.items() if name not in _CONCLUDED}
        verdict = Verdict(ready, why, stalled=stall.problem, fields=fields)
        ctx.queue.add_later(key, RETRY)
    patience = notes.edited_at + SAME_APPLY - time.monotonic()
    if patience > 0 and verdict.stalled and verdict.stalled.reason in references.MISSING.values():
        verdict.reconciling, verdict.stalled = verdict.stalled, None
        ctx.queue.add_later(key, patience)
    if verdict.reconciling:
        ctx.queue.add_later(key, RETRY)
    # After a restart, wait for the pods' word before changing what the last operator said.
    if notes.heard or not any(pod.address and not (pod.leaving or pod.state or pod.fault) for pod in notes.pods):
        notes.heard = True
        await _publish(ctx, key, obj, verdict)


async def _act(ctx: Context, key: Key, resource: Resource, notes: Notes) -> Verdict:
    scaled = isinstance(resource, MCPServer) and resource.spec.autoscale is not None
    notes.pods = ctx.probes.follow(key, resource, ctx.cache.owned(POD, key), closely=scaled)
    if notes.pods_changed:
        notes.pods_changed.set()
        notes.pods_changed = None
    try:
        if isinstance(resource, MCPServer):
            return await servers.reconcile(ctx, resource, notes)
        return await agents.reconcile(ctx, resource, notes)
    except ApiError as error:
        if "being terminated" in str(error):  # do not race the namespace's deletion
            ctx.terminating[key.ref.namespace] = time.monotonic() + 5
            raise
        # Server-side apply answers 500 to a field that its schema lacks.
        if error.status in (400, 403, 413, 422) or "typed patch" in str(error):
            raise Stall("Rejected", f"The API server refuses an object made from this spec: {error}") from error
        raise
    except (ValueError, TypeError, AttributeError) as error:  # a field that passes to the pod can have any shape
        log.exception("Cannot act on %s.", key)
        message = f"A field has a form that toolfleet cannot use ({type(error).__name__}); see the operator's log."
        raise Stall("InvalidSpec", message) from error


async def _publish(ctx: Context, key: Key, obj: Json, verdict: Verdict) -> None:
    kind, old, now = RESOURCES[key.role], obj.get("status", {}), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    new = next_status(old, verdict, obj["metadata"]["generation"], now)
    metrics.CONDITIONS.holding[key] = [entry["type"] for entry in new["conditions"] if entry["status"] == "True"]
    if new == old:
        return
    identity = {"namespace": key.ref.namespace, "name": key.ref.name, "uid": obj["metadata"]["uid"]}
    head = {"apiVersion": kind.api_version, "kind": kind.name}
    ctx.cache.put(kind, await ctx.kube.apply(kind, head | {"metadata": identity, "status": new}, "/status"), ours=True)
    for severity, what in transitions(old, new):
        event = {
            "metadata": {"generateName": f"{key.ref.name}-"},
            "involvedObject": head | identity,
            "type": severity,
            "reason": what.reason,
            "message": what.message,
            "source": {"component": "toolfleet"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        await ctx.kube.request("POST", EVENT.path(key.ref.namespace), event)
