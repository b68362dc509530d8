"""The fleet as models, kept in step with the cache, and who must be reconciled when something changes."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from pydantic import ValidationError

from toolfleet_api import grants, names, resolver
from toolfleet_api.agent import Agent
from toolfleet_api.config import Catalog, Json
from toolfleet_api.grants import Fleet, Resource
from toolfleet_api.names import Ref
from toolfleet_api.server import MCPServer
from toolfleet_operator import revisions
from toolfleet_operator.cache import Cache, owner_of
from toolfleet_operator.kinds import AGENT, CONFIG_MAP, DEPLOYMENT, REVISION, SERVER, Key, Kind
from toolfleet_operator.revisions import History

_OUR_METADATA = ("labels", "annotations", "ownerReferences")
Need = tuple[Kind, Ref]


def key_of(resource: Resource) -> Key:
    return Key(resource.role, resource.ref)


class View:
    def __init__(self, wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self.cache = Cache(self._changed)
        self._servers: dict[Ref, MCPServer] = {}
        self._agents: dict[Ref, Agent] = {}
        self._catalogs: dict[Ref, Catalog] = {}
        self._unfiltered: dict[Ref, Catalog] = {}
        self.fleet = Fleet(self._servers, self._agents, self._catalogs, self._unfiltered)
        self.histories: dict[Ref, History] = {}
        self.invalid: dict[Key, str] = {}
        self.wanted_at: dict[Ref, float] = {}  # when somebody last asked for a sleeping server
        self._needs: dict[Key, frozenset[Need]] = {}
        self._needed_by: dict[Need, set[Key]] = defaultdict(set)

    def resource(self, key: Key) -> Resource | None:
        return (self._servers if key.role == "server" else self._agents).get(key.ref)

    def everyone(self) -> list[Key]:
        return [*map(key_of, self._servers.values()), *map(key_of, self._agents.values())]

    def status(self, resource: Resource) -> Json:
        obj = self.cache.get(SERVER if resource.role == "server" else AGENT, resource.ref)
        return obj.get("status", {}) if obj else {}

    def needs(self, key: Key, objects: Iterable[Need]) -> None:
        """Reconcile `key` whenever one of these comes, changes or goes."""
        old, new = self._needs.pop(key, frozenset()), frozenset(objects)
        for need in old - new:
            self._needed_by[need].discard(key)
            if not self._needed_by[need]:
                del self._needed_by[need]
        for need in new - old:
            self._needed_by[need].add(key)
        if new:
            self._needs[key] = new

    def wake_users(self, target: Resource) -> None:
        """Also the Agents that use those, since an Agent's memory depends on the Agents below it."""
        woken, queue = set(), [target]
        while queue:
            for agent in self.fleet.interested_in(used := queue.pop()):
                if agent.ref not in woken and grants.wanted(agent, used):
                    woken.add(agent.ref)
                    queue.append(agent)
                    self._wake(key_of(agent))

    def _changed(self, kind: Kind, ref: Ref, old: Json | None, new: Json | None, ours: bool) -> None:
        """`ours` marks a reconcile's own write, which is no reason for another."""
        owners = {owner for obj in (old, new) if obj and (owner := owner_of(obj))}
        for owner in owners:
            self._child_changed(kind, owner, old, new)
        if kind in (SERVER, AGENT):
            owners = {key := Key("server" if kind == SERVER else "agent", ref)}
            self._resource_changed(key, old, new)
        for owner in () if ours or (kind == DEPLOYMENT and _idle(old) and _idle(old) == _idle(new)) else owners:
            self._wake(owner)
        for key in self._needed_by.get((kind, ref), ()):
            self._wake(key)

    def _child_changed(self, kind: Kind, owner: Key, old: Json | None, new: Json | None) -> None:
        if kind == REVISION and self.resource(owner):
            self.invalid.pop(owner, None)
            self._load_history(owner.ref)
        elif kind == CONFIG_MAP and old and new:
            before, after = (obj["metadata"]["annotations"].get(names.WAKE_ANNOTATION) for obj in (old, new))
            if before != after:
                self.wanted_at[owner.ref] = time.monotonic()

    def _resource_changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        if key.role == "server" and old and old["metadata"]["uid"] != (new and new["metadata"]["uid"]):
            self.histories.pop(key.ref, None)
        if _essence(old) != _essence(new):
            self._wake_neighbours(self.resource(key))
            self._parse(key, new)
            self._wake_neighbours(self.resource(key))
        elif resource := self.resource(key):
            self.wake_users(resource)

    def _wake_neighbours(self, resource: Resource | None) -> None:
        if resource:
            self.wake_users(resource)
        for target, _ in grants.targets(resource, self.fleet) if isinstance(resource, Agent) else ():
            self._wake(key_of(target))

    def _parse(self, key: Key, obj: Json | None) -> None:
        (self._servers if key.role == "server" else self._agents).pop(key.ref, None)
        self.invalid.pop(key, None)
        if obj and "deletionTimestamp" not in obj["metadata"]:
            manifest = {field: obj[field] for field in ("apiVersion", "kind", "metadata", "spec")}
            try:
                if key.role == "server":
                    self._servers[key.ref] = MCPServer.model_validate(manifest)
                else:
                    self._agents[key.ref] = Agent.model_validate(manifest)
            except ValidationError as error:
                self.invalid[key] = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        if key.role == "server":
            self._load_history(key.ref)
        else:
            self.fleet = Fleet(self._servers, self._agents, self._catalogs, self._unfiltered)  # with a fresh index

    def records(self, server: MCPServer) -> list[Json]:
        """Oldest first. A deleted namesake's are not this server's."""
        found = self.cache.owned(REVISION, key_of(server))
        mine = [
            r for r in found if any(o["uid"] == server.metadata.uid for o in r["metadata"].get("ownerReferences", []))
        ]
        return sorted(mine, key=lambda record: record["revision"])

    def _load_history(self, ref: Ref) -> None:
        """If the record is deleted, what was accepted stays so, and the next reconcile writes it again."""
        before, server = self._catalogs.pop(ref, None), self._servers.get(ref)
        self._unfiltered.pop(ref, None)
        if server and (records := self.records(server)):
            try:
                self.histories[ref] = revisions.restore(records[-1]["data"])
            except ValueError as error:
                name = records[-1]["metadata"]["name"]
                self.invalid[key_of(server)] = f"ControllerRevision {name} cannot be read: {error}"
        if server and (history := self.histories.get(ref)):
            self._unfiltered[ref] = history.accepted[0].catalog or Catalog()
            self._catalogs[ref] = resolver.published(server, self._unfiltered[ref])
        if server and before != self._catalogs.get(ref):
            self.wake_users(server)


def _idle(deployment: Json | None) -> object:
    """All that matters of a Deployment without pods, whose status its controller writes several times."""
    if deployment and not (deployment["spec"]["replicas"] or deployment.get("status", {}).get("replicas")):
        return [deployment["spec"], deployment["edited"], *map(deployment["metadata"].get, _OUR_METADATA)]
    return None


def _essence(obj: Json | None) -> object:
    return obj and [obj["metadata"].get(field) for field in ("uid", "generation", "labels", "deletionTimestamp")]
