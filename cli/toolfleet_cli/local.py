"""A fleet of processes on this machine, from the same manifests, resolver, gateway and agent as in a cluster."""

import contextlib
import hashlib
import os
import secrets
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from toolfleet_api import config, grants, resolver
from toolfleet_api.agent import Agent
from toolfleet_api.config import Json, Problem
from toolfleet_api.grants import Resource
from toolfleet_api.server import MCPServer
from toolfleet_api.workload import Ref
from toolfleet_cli import manifests
from toolfleet_cli.endpoint import Endpoint
from toolfleet_cli.fleet import KINDS, Fleet, Role, Standing
from toolfleet_cli.launch import Launch, Launcher
from toolfleet_cli.ports import free_port
from toolfleet_cli.status import link
from toolfleet_cli.terminal import Failure, suggest, tell, waiting
from toolfleet_cli.tether import Tether
from toolfleet_cli.unit import Unit

PATIENCE = 300  # seconds for everything to start
RESTART_AFTER = 5
Key = tuple[str, Ref]  # a role, and a name


class Machine:
    """This machine as a `resolver.Site`."""

    def __init__(self, state: Path, token: str, first_port: int | None) -> None:
        self._state, self._token, self._next_port = state, token, first_port
        self._ports: dict[Key, int] = {}
        self._keys: dict[Ref, bytes] = defaultdict(lambda: secrets.token_bytes(32))
        self._secret = secrets.token_urlsafe()

    def port(self, resource: Resource) -> int:
        while (key := _key(resource)) not in self._ports:
            port = free_port(self._next_port or 0)
            self._next_port = self._next_port and port + 1
            if port not in self._ports.values():
                self._ports[key] = port
        return self._ports[key]

    def state(self, resource: Resource) -> Path:
        return self._state / _folder(resource)

    def endpoint(self, resource: Resource) -> Endpoint:
        return Endpoint(self.url(resource), self.port(resource), {"authorization": f"Bearer {self._token}"})

    def url(self, resource: Resource) -> str:
        return f"http://127.0.0.1:{self.port(resource)}{'/mcp' if isinstance(resource, MCPServer) else ''}"

    def host(self, resource: Resource) -> config.Host:
        return config.Host(port=self.port(resource), secret=self._secret, state_dir=str(self.state(resource)))

    def base_access(self) -> config.Access:
        return config.Access(local_token_sha256=hashlib.sha256(self._token.encode()).hexdigest())

    def signing_key(self, agent: Agent) -> str:
        from toolfleet_runtime import tokens  # slow to load, and of no use without Agents

        return tokens.key_text(self._keys[agent.ref])

    def public_keys(self, agent: Agent) -> config.Names:
        from toolfleet_runtime import tokens

        return (tokens.public_half(self.signing_key(agent)),)


class Local(Fleet):
    """Starts only what the command asks for. Each change runs `_reconcile`, under one lock."""

    def __init__(
        self, paths: Sequence[str], namespace: str | None, token: str | None = None, first_port: int | None = None
    ) -> None:
        self._paths, self._namespace = paths, namespace
        self._stamp = self._stamps()
        self._load()
        self.token = token or secrets.token_urlsafe()
        self.echo = False  # print what the processes log
        self.directory = Path(tempfile.mkdtemp(prefix="toolfleet-"))
        project = config.digest(str(Path(paths[0]).resolve()))
        home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        self._site = Machine(home / "toolfleet" / project, self.token, first_port)
        self._tether = Tether(str(self.directory))
        self._units: dict[Key, Unit] = {}
        self._wanted: set[Key | str] = set()  # a role alone stands for all of its resources
        self._changed = threading.Condition()
        self._closed = False
        tell("Local mode: nothing is sandboxed. Servers run as you, with your files and your network.")

    def tools(self, servers: Sequence[str] = (), partial: bool = False) -> dict[str, list[Json]]:
        keys = [self._find("server", name) for name in servers]
        with self._changed:
            units = self._need(keys) if keys else self._need(["server"])
            for unit in units:
                if not unit.catalog and keys and not partial:
                    raise Failure(self._complaint(unit))
            self._warn(unit for unit in units if not unit.catalog)
            catalogs = self._fleet().catalogs
            return {self._name(u.resource.ref): catalogs[u.resource.ref].tools for u in units if u.catalog}

    def endpoint(self, role: Role, name: str, broken: Endpoint | None = None) -> Endpoint:
        with self._changed:
            (unit,) = self._need([self._find(role, name)])
            if not unit.ready:
                raise Failure(self._complaint(unit))
            return unit.endpoint

    def endpoints(self) -> list[Json]:
        """Starts everything."""
        with self._changed:
            units = self._need(KINDS)
            self._warn(units)
            return [
                {"kind": u.resource.kind, "name": self._name(u.resource.ref), "ready": u.ready, "url": u.endpoint.url}
                for u in units
            ]

    def standings(self, name: str | None) -> list[Standing]:
        with self._changed:
            keys = [key for key in self._visible() if name in (None, self._name(key[1]))]
            found = [self._standing(unit) for unit in self._need(keys)]
            link(found, self._fleet(), self._name)
            return found

    def follow(self, changed: Callable[[], None]) -> None:
        seen, restart_at = None, 0.0
        while not self._closed:
            with self._changed:
                self._changed.wait(0.2)
                if self._stamp != (stamp := self._stamps()):
                    self._stamp = stamp
                    self._reload()
                if time.monotonic() > restart_at and (crashed := [u for u in self._units.values() if u.crashed]):
                    restart_at = time.monotonic() + RESTART_AFTER
                    for unit in crashed:
                        unit.launch = None
                    self._reconcile()
                now = [
                    (key, unit.ready, unit.problem, unit.catalog, unit.resource) for key, unit in self._units.items()
                ]
            if seen != (seen := now):
                changed()

    def close(self) -> None:
        self._closed = True
        self._tether.close()

    def _stamps(self) -> list[object]:
        with contextlib.suppress(OSError):
            files = [file for file in manifests.files(self._paths) if os.path.isfile(file)]
            return [(file, (stat := os.stat(file)).st_mtime_ns, stat.st_size, stat.st_ino) for file in files]
        return []

    def _load(self) -> None:
        self._manifests = manifests.load(self._paths, self._namespace or "default")
        self._homonyms = Counter(ref.name for ref in {ref for _, ref in self._manifests.resources})

    def _reload(self) -> None:
        try:
            self._load()
            tell("Reloading the manifests.")
            self._reconcile()
        except Failure as failure:
            tell(f"Keeping what runs. {failure.message}")

    def _visible(self) -> list[Key]:
        return [key for key in self._manifests.resources if self._namespace in (None, key[1].namespace)]

    def _name(self, ref: Ref) -> str:
        return ref.name if self._homonyms[ref.name] == 1 or ref.namespace == self._namespace else str(ref)

    def _find(self, role: Role, name: str) -> Key:
        known = {self._name(ref): (kind, ref) for kind, ref in self._visible() if kind == role}
        if name not in known:
            raise Failure(f"The manifests have no {KINDS[role]} {name}.{suggest(name, list(known))}")
        return known[name]

    def _fleet(self) -> grants.Fleet:
        resources = self._manifests.resources.values()
        servers = {resource.ref: resource for resource in resources if isinstance(resource, MCPServer)}
        found = ((ref, unit.catalog) for (_, ref), unit in self._units.items() if unit.catalog and ref in servers)
        catalogs = {ref: resolver.published(servers[ref], catalog) for ref, catalog in found}
        return grants.Fleet(servers, {r.ref: r for r in resources if isinstance(r, Agent)}, catalogs)

    def _need(self, wanted: Iterable[Key | str]) -> list[Unit]:
        """Starts these and all that they use, and waits until each of them is ready or has failed."""

        def starting() -> list[str]:
            units = (self._units.get(key) for key in self._closure(asked))
            return [unit.resource.ref.name for unit in units if unit and not (unit.ready or unit.problem)]

        asked = set(wanted)
        if not asked <= self._wanted:
            self._wanted |= asked
            self._reconcile()
        if pending := starting():
            with waiting(lambda: f"Starting {', '.join(pending)}"):
                deadline = time.monotonic() + PATIENCE
                while (pending := starting()) and not self._closed and time.monotonic() < deadline:
                    self._changed.wait(1)
            self._warn(self._units[key] for key in self._closure(asked) - set(self._chosen(asked)))
        return [self._units[key] for key in self._chosen(asked)]

    def _chosen(self, wanted: set[Key | str]) -> list[Key]:
        return [key for key in self._visible() if key in wanted or key[0] in wanted]

    def _closure(self, wanted: set[Key | str]) -> set[Key]:
        fleet, keys = self._fleet(), set(self._chosen(wanted))
        agents = [fleet.agents[ref] for role, ref in keys if role == "agent"]
        agents += [other for agent in agents for other in grants.reachable_agents(agent, fleet).values()]
        return keys | {_key(target) for agent in agents for target, _ in grants.targets(agent, fleet)}

    def _reconcile(self) -> None:
        """Makes the processes match the manifests."""
        needed = self._closure(self._wanted)
        old = [child for key in self._units.keys() - needed for child in self._units.pop(key).detach()]
        fresh = []
        for key, resource in self._manifests.resources.items():
            if key in needed:
                if key not in self._units:
                    directory = self.directory / _folder(resource)
                    self._units[key] = Unit(resource, directory, self._site.endpoint(resource), self._reporting)
                unit, launch, obstacle = self._units[key], None, None
                unit.resource, unit.echo = resource, self.echo
                try:
                    launch = self._plan(unit)
                except Failure as failure:
                    obstacle = Problem(
                        reason="Suspended" if _stopped(resource) else "CannotRun", message=failure.message
                    )
                if launch is None or launch != unit.launch:
                    old += unit.detach()
                    unit.launch, unit.obstacle, unit.catalog = launch, obstacle, unit.catalog if launch else None
                    fresh += [unit] if launch else []
        if old:
            self._tether.stop(old)
        self._configure()
        for unit in fresh:
            try:
                if isinstance(unit.resource, Agent) or unit.resource.spec.oauth:
                    self._site.state(unit.resource).mkdir(parents=True, exist_ok=True, mode=0o700)
                unit.start(self._tether)
            except (Failure, OSError, ValueError) as error:
                unit.launch, unit.obstacle = None, Problem(reason="CannotRun", message=str(error))
        self._changed.notify_all()

    def _plan(self, unit: Unit) -> Launch:
        if _stopped(unit.resource):
            raise Failure("It is suspended, or has no replicas.")
        return Launcher(unit.resource, self._manifests, unit.directory, self._site.state(unit.resource)).plan()

    def _configure(self) -> None:
        everything = self._fleet()
        agents = {ref: agent for ref, agent in everything.agents.items() if ("agent", ref) in self._units}
        fleet = grants.Fleet(everything.servers, agents, everything.catalogs)
        for unit in self._units.values():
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
        with self._changed:
            yield
            if not self._closed:
                self._configure()
            self._changed.notify_all()

    def _standing(self, unit: Unit) -> Standing:
        resource, problem, fleet = unit.resource, unit.problem, self._fleet()
        standing = Standing(resource.kind, self._name(resource.ref), unit.ready, "Ready" if unit.ready else "Starting")
        if problem:
            standing.state, standing.causes, standing.log = problem.reason, [problem.message], list(unit.log)
        if isinstance(resource, Agent):
            findings = resolver.review(resource, fleet)
            standing.causes += [found.message for found in findings.waiting] + findings.warnings
        elif resource.ref in fleet.catalogs:
            standing.tools = len(fleet.catalogs[resource.ref].tools)
        return standing

    def _complaint(self, unit: Unit) -> str:
        cause = unit.problem.message if unit.problem else f"It did not start in {PATIENCE} s."
        log = "".join(f"\n  | {line}" for line in list(unit.log))
        return f"{unit.resource.kind} {self._name(unit.resource.ref)} is not ready. {cause}{log}"

    def _warn(self, units: Iterable[Unit]) -> None:
        for unit in units:
            if not unit.ready and not _stopped(unit.resource):
                self.incomplete = True
                tell(self._complaint(unit))


def _key(resource: Resource) -> Key:
    return resource.role, resource.ref


def _folder(resource: Resource) -> str:
    return f"{resource.role}.{quote(resource.ref.namespace, safe='')}.{resource.ref.name}"


def _stopped(resource: Resource) -> bool:
    return resource.spec.suspend or not (resource.spec.replicas or getattr(resource.spec, "autoscale", None))
