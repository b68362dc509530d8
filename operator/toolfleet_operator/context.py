"""All that a reconcile works with."""

import asyncio
import math
from dataclasses import dataclass, field

from toolfleet_api.config import Json
from toolfleet_api.grants import Fleet
from toolfleet_api.server import MCPServer
from toolfleet_operator.autoscale import Scaler
from toolfleet_operator.children import Children
from toolfleet_operator.dependents import Dependents
from toolfleet_operator.images import Image
from toolfleet_operator.kinds import Key
from toolfleet_operator.kube import Kube
from toolfleet_operator.pods import Pod
from toolfleet_operator.probes import Probes
from toolfleet_operator.site import ClusterSite
from toolfleet_operator.view import View
from toolfleet_operator.work_queue import WorkQueue


@dataclass(slots=True)
class Notes:
    """What one reconcile leaves for the next. Losing it, as a restart does, costs only a little time."""

    uid: str
    pods: list[Pod] = field(default_factory=list)
    forms: dict[str, MCPServer] = field(default_factory=dict)  # the spec of each revision that has pods
    edited_at: float = -math.inf  # when a new generation was first seen
    heard: bool = False  # from every pod, at least once
    nudged: dict[str, tuple[str, float, float]] = field(default_factory=dict)  # pod: config, when, and the next wait
    admitted: Json | None = None  # the grants that all ready pods have loaded
    lookup: tuple[str, float, asyncio.Task[Image]] | None = None  # for a revision, and since when
    dependents: Dependents = field(default_factory=Dependents)
    scaler: Scaler | None = None
    awake_since: float | None = None
    waiting_calls: int = 0
    pods_changed: asyncio.Event | None = None


class Context:
    def __init__(self, kube: Kube, site: ClusterSite) -> None:
        self.kube, self.site = kube, site
        self.queue = WorkQueue()
        self.view = View(self.queue.add)
        self.cache = self.view.cache
        self.children = Children(kube, self.cache)
        self.probes = Probes(lambda: self.site, self.queue.add)
        self.notes: dict[Key, Notes] = {}
        self.upgrading: set[Key] = set()  # workloads that are moving to a new release of the chart
        self.terminating: dict[str, float] = {}  # namespaces to leave alone, and until when
        self.policy_ignored = False

    @property
    def fleet(self) -> Fleet:
        return self.view.fleet

    def notes_for(self, key: Key, uid: str) -> Notes:
        if key not in self.notes or self.notes[key].uid != uid:
            self.probes.forget(key)
            self.notes[key] = Notes(uid)
        return self.notes[key]

    def forget(self, key: Key) -> None:
        self.notes.pop(key, None)
        self.upgrading.discard(key)
        self.probes.forget(key)
        self.view.needs(key, ())
        if key.role == "server":
            self.view.wanted_at.pop(key.ref, None)

    def wake_all(self) -> None:
        for key in self.view.everyone():
            self.queue.add(key)
