"""Fills the cache and keeps it true: kopf watches, and a slow relist checks on kopf."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

import kopf

from toolfleet_api.config import Names
from toolfleet_api.names import Ref
from toolfleet_operator.cache import Cache, ref_of
from toolfleet_operator.kinds import WATCHED, Kind
from toolfleet_operator.kube import Kube

log = logging.getLogger(__name__)
GRACE = 20  # seconds that a watch may lag behind a list


class _NoDiffs(kopf.DiffBaseStorage):
    """The handlers ask for no diffs, and kopf's copies of each object for them were a sixth of the operator's work."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


async def fill(kube: Kube, cache: Cache, namespaces: Names) -> None:
    """kopf does not tell when its own lists are whole, and a reconcile on half a cache would revoke grants."""
    for kind in WATCHED:
        for namespace in namespaces or (None,):
            async for obj in kube.each(kind, namespace):
                cache.put(kind, obj)


async def watch(kube: Kube, cache: Cache, namespaces: Names, started: Callable[[], None]) -> None:
    """kopf takes the process's signals as it starts; `started` can take them back."""

    async def login(**_: Any) -> kopf.AiohttpSession:
        server, session = await kube.session()
        return kopf.AiohttpSession(server=server, aiohttp_session=session)

    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    settings.watching.chunk_size = 200
    settings.watching.server_timeout = 600
    settings.queueing.idle_timeout = 0.01
    kopf.on.login(registry=registry)(login)
    for kind in WATCHED:
        group, _, version = kind.api_version.rpartition("/")
        kopf.on.event(group, version, kind.plural, id=kind.plural, registry=registry)(_handler(cache, kind))
        if kind.labels:
            settings.watching.label_selectors[group, version, kind.plural] = kind.labels
        if kind.fields:
            settings.watching.field_selectors[group, version, kind.plural] = kind.fields
    ours = asyncio.all_tasks()
    tasks = await kopf.spawn_tasks(
        registry=registry, settings=settings, standalone=True, clusterwide=not namespaces, namespaces=namespaces
    )
    started()
    await kopf.run_tasks(tasks, ignored=ours)


def _handler(cache: Cache, kind: Kind) -> Callable[..., Coroutine[Any, Any, None]]:
    async def on_event(event: Any, **_: Any) -> None:
        obj = event["object"]
        if event["type"] == "DELETED":
            cache.drop(kind, ref_of(obj), obj["metadata"]["uid"])
        else:
            cache.put(kind, obj)

    return on_event


async def audit(kube: Kube, cache: Cache, namespaces: Names, grace: float = GRACE) -> list[Kind]:
    """Returns the kinds whose watch is dead. Also drops what was deleted between two watches, which no event tells."""
    doubts: list[tuple[Kind, Ref, int, int]] = []
    for kind in WATCHED:
        cached, listed = {ref: cache.version(kind, ref) for ref in cache.refs(kind)}, {}
        for namespace in namespaces or (None,):
            async for obj in kube.each(kind, namespace, metadata_only=True):
                listed[ref_of(obj)] = int(obj["metadata"]["resourceVersion"])
        doubts += [
            (kind, ref, cached.get(ref, 0), listed.get(ref, 0))
            for ref in cached.keys() | listed.keys()
            if cached.get(ref) != listed.get(ref)
        ]
    await asyncio.sleep(grace if doubts else 0)
    dead = []
    for kind, ref, before, listed_version in doubts:
        if cache.version(kind, ref) != before:
            continue
        if not listed_version:
            cache.drop(kind, ref)
        elif kind not in dead and await kube.get(kind, *ref):
            dead.append(kind)
    return dead
