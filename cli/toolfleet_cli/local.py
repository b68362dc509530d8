"""A fleet of processes on this machine, from the same manifests, resolver, gateway and agent as in a cluster."""

import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from toolfleet_api import resolver
from toolfleet_api.agent import Agent
from toolfleet_api.config import Json
from toolfleet_api.names import Ref
from toolfleet_cli.endpoint import Endpoint
from toolfleet_cli.fleet import KINDS, Fleet, Role, Standing, Survey
from toolfleet_cli.machine import Machine
from toolfleet_cli.manifests import Key
from toolfleet_cli.source import Source
from toolfleet_cli.status import link
from toolfleet_cli.supervisor import Supervisor
from toolfleet_cli.terminal import Failure, tell, waiting
from toolfleet_cli.unit import Unit

PATIENCE = 300  # seconds for everything to start


class Local(Fleet):
    """Starts only what the command asks for."""

    def __init__(
        self, paths: Sequence[str], namespace: str | None, token: str | None = None, first_port: int | None = None
    ) -> None:
        self._source, self._namespace = Source(paths, namespace or "default"), namespace
        self.flags = [f"--filename={path}" for path in paths] + ([f"--namespace={namespace}"] if namespace else [])
        self.token = token or secrets.token_urlsafe()
        self.supervisor = Supervisor(self._source.load(), namespace, Machine(Path(paths[0]), self.token, first_port))
        tell("Local mode: nothing is sandboxed. Servers run as you, with your files and your network.")

    def place(self) -> str:
        return "the manifests"

    def tools(self, servers: Sequence[str] = (), partial: bool = False) -> dict[str, list[Json]]:
        keys = [self._find("server", name) for name in servers]
        with self.supervisor.changed:
            units = self._need(keys or ["server"])
            for unit in units:
                if not unit.catalog and keys and not partial:
                    raise Failure(self._complaint(unit))
            self._warn(unit for unit in units if not unit.catalog)
            catalogs = self.supervisor.fleet().catalogs
            return {self._name(u.resource.ref): catalogs[u.resource.ref].tools for u in units if u.catalog}

    def survey(self, servers: Sequence[str] = ()) -> Survey:
        tools = self.tools(servers)
        with self.supervisor.changed:
            units = [] if servers else self._need(["server"])
            for unit in units:
                if unit.resource.spec.stopped:  # `tools` has told of the others
                    tell(self._complaint(unit))
            return Survey(tools, failed=any(not (unit.catalog or unit.resource.spec.stopped) for unit in units))

    def endpoint(self, role: Role, name: str, broken: Endpoint | None = None) -> Endpoint:
        with self.supervisor.changed:
            (unit,) = self._need([self._find(role, name)])
            if not unit.ready:
                raise Failure(self._complaint(unit))
            return unit.endpoint

    def endpoints(self) -> list[Json]:
        """Starts everything."""
        with self.supervisor.changed:
            units = self._need(KINDS)
            self._warn(units)
            return [
                {"kind": u.resource.kind, "name": self._name(u.resource.ref), "ready": u.ready, "url": u.endpoint.url}
                for u in units
            ]

    def standings(self, name: str | None) -> list[Standing]:
        with self.supervisor.changed:
            known = {key: self._name(key[1]) for key in self.supervisor.visible()}
            if name and name not in known.values():
                raise self.unknown("MCPServer or Agent", name, list(known.values()))
            keys = [key for key, called in known.items() if name in (None, called)]
            found = [self._standing(unit) for unit in self._need(keys)]
            link(found, self.supervisor.fleet(), self._name)
            return found

    def after_crash(self, server: str) -> str:
        with self.supervisor.changed:
            return _excerpt(self.supervisor.units[self._find("server", server)])

    def follow(self, changed: Callable[[], None]) -> None:
        supervisor, seen = self.supervisor, None
        while not supervisor.closed:
            with supervisor.changed:
                supervisor.changed.wait(0.2)
                if self._source.edited():
                    self._reload()
                supervisor.restart_crashed()
                now = [(key, u.ready, u.problem, u.catalog, u.resource) for key, u in supervisor.units.items()]
            if seen != (seen := now):
                changed()

    def close(self) -> None:
        self.supervisor.close()

    def _reload(self) -> None:
        try:
            manifests = self._source.load()
            tell("Reloading the manifests.")
            self.supervisor.apply(manifests)
        except Failure as failure:
            tell(f"Keeping what runs. {failure.message}")

    def _name(self, ref: Ref) -> str:
        alone = self.supervisor.manifests.homonyms[ref.name] == 1
        return ref.name if alone or ref.namespace == self._namespace else str(ref)

    def _find(self, role: Role, name: str) -> Key:
        known = {self._name(ref): (kind, ref) for kind, ref in self.supervisor.visible() if kind == role}
        if name not in known:
            raise self.unknown(KINDS[role], name, list(known))
        return known[name]

    def _need(self, wanted: Iterable[Key | str]) -> list[Unit]:
        """Starts these and all that they use, and waits until each of them is ready or has failed."""

        def starting() -> list[str]:
            found = (units.get(key) for key in supervisor.closure(asked))
            return sorted(unit.resource.ref.name for unit in found if unit and not (unit.ready or unit.problem))

        supervisor, units, asked = self.supervisor, self.supervisor.units, set(wanted)
        supervisor.want(asked)
        if pending := starting():
            with waiting(lambda: f"Starting {', '.join(pending)}"):
                deadline = time.monotonic() + PATIENCE
                while (pending := starting()) and not supervisor.closed and time.monotonic() < deadline:
                    supervisor.changed.wait(1)
            self._warn(units[key] for key in supervisor.closure(asked) - set(supervisor.chosen(asked)))
        return [units[key] for key in supervisor.chosen(asked)]

    def _standing(self, unit: Unit) -> Standing:
        resource, problem, fleet = unit.resource, unit.problem, self.supervisor.fleet()
        standing = Standing(resource.kind, self._name(resource.ref), unit.ready, "Ready" if unit.ready else "Starting")
        if problem:
            standing.state, standing.causes, standing.log = problem.reason, [problem.message], unit.last_lines()
            standing.fixes += filter(None, [unit.fix])
        if isinstance(resource, Agent):
            findings = resolver.review(resource, fleet)
            standing.causes += [found.message for found in findings.waiting] + findings.warnings
        elif resource.ref in fleet.catalogs:
            standing.tools = len(fleet.catalogs[resource.ref].tools)
        return standing

    def _complaint(self, unit: Unit) -> str:
        cause = unit.problem.message if unit.problem else f"It did not start in {PATIENCE} s."
        cause += f" {unit.fix}" if unit.fix else ""
        return f"{unit.resource.kind} {self._name(unit.resource.ref)} is not ready. {cause}{_excerpt(unit)}"

    def _warn(self, units: Iterable[Unit]) -> None:
        for unit in units:
            if not unit.ready and not unit.resource.spec.stopped:
                tell(self._complaint(unit))


def _excerpt(unit: Unit) -> str:
    lines = unit.last_lines()  # which also echoes the last of them
    return "" if unit.echo else "".join(f"\n  | {line}" for line in lines)
