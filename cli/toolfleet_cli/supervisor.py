"""The local stand-in for the operator: it makes processes match the manifests."""

import contextlib
import dataclasses
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from toolfleet_api import config, grants, resolver
from toolfleet_api.agent import Agent
from toolfleet_api.config import Problem
from toolfleet_api.server import MCPServer
from toolfleet_cli.launch import CannotRun, Launch, Launcher
from toolfleet_cli.machine import Machine, folder
from toolfleet_cli.manifests import Key, Manifests, key_of
from toolfleet_cli.terminal import Failure, tell
from toolfleet_cli.tether import Tether
from toolfleet_cli.unit import Unit

RESTART_AFTER = 5  # seconds

Wanted = set[Key | str]  # a role alone stands for all of its resources


class Supervisor:
    """Runs only what is wanted, and what that uses. Hold `changed` to use it."""

    def __init__(self, manifests: Manifests, namespace: str | None, site: Machine) -> None:
        self.manifests, self._namespace, self._site = manifests, namespace, site
        self.directory = Path(tempfile.mkdtemp(prefix="toolfleet-"))
        self.units: dict[Key, Unit] = {}
        self.changed = threading.Condition()
        self.echo = False  # print what the processes log
        self.closed = False
        self._tether = Tether(str(self.directory))
        self._wanted: Wanted = set()
        self._restart_at = 0.0

    def want(self, wanted: Wanted) -> None:
        if not wanted <= self._wanted:
            self._wanted |= wanted
            self._reconcile()

    def apply(self, manifests: Manifests) -> None:
        """After a failure, the earlier manifests still hold."""
        earlier, self.manifests = self.manifests, manifests
        try:
            self._reconcile()
        except Failure:
            self.manifests = earlier
            raise

    def restart_crashed(self) -> None:
        if time.monotonic() > self._restart_at and (crashed := [u for u in self.units.values() if u.crashed]):
            self._restart_at = time.monotonic() + RESTART_AFTER
            for unit in crashed:
                if self.echo and unit.obstacle:
                    tell(f"[{unit.resource.ref.name}] {unit.obstacle.message} Starting it again.")
                self._tether.stop(unit.bury())
                self._start(unit)
            self.changed.notify_all()

    def close(self) -> None:
        self.closed = True
        for unit in list(self.units.values()):
            unit.detach()
        self._tether.close()

    def visible(self) -> list[Key]:
        return [key for key in self.manifests.resources if self._namespace in (None, key[1].namespace)]

    def chosen(self, wanted: Wanted) -> list[Key]:
        return [key for key in self.visible() if key in wanted or key[0] in wanted]

    def closure(self, wanted: Wanted) -> set[Key]:
        """Those chosen, and all that they use."""
        fleet, keys = self.fleet(), set(self.chosen(wanted))
        agents = [fleet.agents[ref] for role, ref in keys if role == "agent"]
        agents += [other for agent in agents for other in grants.reachable_agents(agent, fleet).values()]
        return keys | {key_of(target) for agent in agents for target, _ in grants.targets(agent, fleet)}

    def fleet(self) -> grants.Fleet:
        resources = self.manifests.resources.values()
        servers = {resource.ref: resource for resource in resources if isinstance(resource, MCPServer)}
        agents = {resource.ref: resource for resource in resources if isinstance(resource, Agent)}
        unfiltered = {ref: unit.catalog for (_, ref), unit in self.units.items() if unit.catalog and ref in servers}
        catalogs = {ref: resolver.published(servers[ref], catalog) for ref, catalog in unfiltered.items()}
        return grants.Fleet(servers, agents, catalogs, unfiltered)

    def _reconcile(self) -> None:
        keys = self.closure(self._wanted)
        needed = {key: resource for key, resource in self.manifests.resources.items() if key in keys}
        # Only this can fail, on a port that is taken, so it comes before any change.
        endpoints = {key: self._site.endpoint(resource) for key, resource in needed.items()}
        old = [child for key in self.units.keys() - keys for child in self.units.pop(key).detach()]
        fresh = []
        for key, resource in needed.items():
            if key not in self.units:
                self.units[key] = Unit(resource, self.directory / folder(resource), endpoints[key], self._reporting)
            unit = self.units[key]
            unit.resource, unit.echo = resource, self.echo
            launch, obstacle, unit.fix = self._plan(unit)
            if launch is None or launch != unit.launch:
                old += unit.detach()
                unit.launch, unit.obstacle, unit.catalog = launch, obstacle, unit.catalog if launch else None
                fresh += [unit] if launch else []
        if old:
            self._tether.stop(old)
        self._configure()
        for unit in fresh:
            self._start(unit)
        self.changed.notify_all()

    def _plan(self, unit: Unit) -> tuple[Launch | None, Problem | None, str | None]:
        """How to run it, or else the obstacle and its fix."""
        if unit.resource.spec.suspend:
            return None, Problem(reason="Suspended", message="It is suspended."), None
        if unit.resource.spec.stopped:
            return None, Problem(reason="ScaledToZero", message="It has no replicas."), None
        launcher = Launcher(unit.resource, self.manifests, unit.directory, self._site.state(unit.resource))
        try:
            return launcher.plan(), None, None
        except CannotRun as error:
            return None, Problem(reason="CannotRun", message=error.cause), error.fix

    def _start(self, unit: Unit) -> None:
        try:
            if isinstance(unit.resource, Agent) or unit.resource.spec.oauth:
                self._site.state(unit.resource).mkdir(parents=True, exist_ok=True, mode=0o700)
            unit.start(self._tether)
        except (Failure, OSError, ValueError) as error:
            self._tether.stop(unit.detach())
            unit.launch, unit.obstacle = None, Problem(reason="CannotRun", message=str(error))

    def _configure(self) -> None:
        everything = self.fleet()
        agents = {ref: agent for ref, agent in everything.agents.items() if ("agent", ref) in self.units}
        fleet = dataclasses.replace(everything, agents=agents)
        for unit in self.units.values():
            resource = unit.resource
            made: config.Config
            if not unit.launch:
                continue
            if isinstance(resource, Agent):
                unit.stalled = next(iter(resolver.review(resource, fleet).stalled), None)
                made = resolver.agent_config(resource, fleet, self._site)
                made = replace(made, servers=(), agents=(), local=()) if unit.stalled else made
            else:
                made = resolver.gateway_config(
                    resource, fleet, self._site, unit.launch.server or config.Stdio(command=())
                )
            unit.configure(replace(made, host=replace(made.host, extra_ca_file=unit.launch.ca_file)))

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        """Nobody sees a server as ready before the Agents' configs have its tools."""
        with self.changed:
            yield
            if not self.closed:
                self._configure()
            self.changed.notify_all()
