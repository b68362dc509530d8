"""A fleet in a cluster: tools come from the registry, and calls go through a port-forward."""

import contextlib
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from toolfleet_api import names, registry
from toolfleet_api.config import Json, matches
from toolfleet_api.names import CLI_ACCOUNT, Ref
from toolfleet_cli.endpoint import Endpoint
from toolfleet_cli.fleet import KINDS, Fleet, Role, Standing, Survey
from toolfleet_cli.kubectl import RESOURCES, Kubectl
from toolfleet_cli.terminal import Failure, tell
from toolfleet_cli.tunnels import Tunnels
from toolfleet_operator.verdict import condition


class Cluster(Fleet):
    def __init__(self, kubectl: Kubectl, account: str | None = None) -> None:
        self.kubectl, self._account = kubectl, account
        self.flags = kubectl.flags + ([f"--service-account={account}"] if account else [])
        self._tunnels = Tunnels(self)

    def place(self) -> str:
        name, exists = self.kubectl.namespace(), True
        with contextlib.suppress(Failure):  # many users may not read namespaces
            exists = bool(self.kubectl.get("namespaces", "--", name))
        if not exists:
            raise Failure(f"There is no namespace {name}.")
        return f"namespace {name}"

    def resource(self, role: Role, name: str) -> Json:
        for found in self.kubectl.get(RESOURCES[role], name):
            return found
        raise self.unknown(KINDS[role], name, self.names(role))

    def names(self, role: Role) -> list[str]:
        return [found["metadata"]["name"] for found in self.kubectl.get(RESOURCES[role])]

    def tools(self, servers: Sequence[str] = (), partial: bool = False) -> dict[str, list[Json]]:
        chosen = list(map(names.registry, servers)) or [f"--selector={names.REGISTRY_LABEL}=true"]
        tools = {
            found["metadata"]["name"].removesuffix(names.registry("")): registry.read(found).tools
            for found in self.kubectl.get("configmaps", *chosen)
            if names.REGISTRY_LABEL in found["metadata"].get("labels", {})
        }
        for name in sorted(set(servers) - tools.keys()):
            if not partial:
                raise Failure(self._unpublished(self.resource("server", name)))
            tell(f"MCPServer {name} is missing, or has published no tools yet.")
        if self._account:
            globs = {
                found["metadata"]["name"]: self._admitted(found) for found in self.kubectl.get(RESOURCES["server"])
            }
            tools = {
                name: [t for t in listed if matches(t["name"], globs.get(name, ()))] for name, listed in tools.items()
            }
        return tools

    def survey(self, servers: Sequence[str] = ()) -> Survey:
        with ThreadPoolExecutor(1) as pool:
            resources = pool.submit(self.kubectl.get, RESOURCES["server"], *servers)
            survey = Survey(self.tools(servers))
        with contextlib.suppress(Failure):  # the right to read the registry is enough for a list
            for server in resources.result():
                name = server["metadata"]["name"]
                if name not in survey.tools:
                    tell(self._unpublished(server))
                elif held := server.get("status", {}).get("held"):
                    survey.held[name] = held["changes"]
                    tell(f"MCPServer {name} has changes that are held. See `{self.command_line('status', name)}`.")
        return survey

    def reach(self, server: str) -> list[Json]:
        with ThreadPoolExecutor(1) as pool:
            early = pool.submit(self.tools, [server])
            self.endpoint("server", server)
        # A server that had to be waited for may have published its tools only now.
        return (self.tools([server]) if early.exception() else early.result())[server]

    def caller(self, resource: Json) -> Ref:
        """The ServiceAccount as which the command calls this resource."""
        return _ref(resource).near(self._account or CLI_ACCOUNT)

    def _admitted(self, server: Json) -> list[str]:
        callers: list[Json] = [{"serviceAccount": CLI_ACCOUNT, "tools": ["*"]}, *server["spec"].get("access", [])]
        home, me = _ref(server), self.caller(server)
        return [glob for c in callers if home.near(c.get("serviceAccount", "")) == me for glob in c["tools"]]

    def endpoint(self, role: Role, name: str, broken: Endpoint | None = None) -> Endpoint:
        return self._tunnels.endpoint(role, name, broken)

    def _unpublished(self, server: Json) -> str:
        return f"MCPServer {server['metadata']['name']} has published no tools yet. {self.why(server)}"

    def why(self, resource: Json) -> str:
        ready = condition(resource.get("status", {}), "Ready")
        cause = ready.get("message", "The operator has not seen it; is the operator running?")
        return f"{cause} See `{self.command_line('status', resource['metadata']['name'])}`."

    def follow(self, changed: Callable[[], None]) -> None:
        while True:
            for _ in self.kubectl.watch("configmaps", f"--selector={names.REGISTRY_LABEL}=true"):
                self._tunnels.doubt()
                changed()
            time.sleep(5)  # without the right to watch, this polls
            changed()

    def standings(self, name: str | None) -> list[Standing]:
        from toolfleet_cli.diagnosis import standings

        return standings(self, name)

    def close(self) -> None:
        self.kubectl.close()


def held_users(held: Json) -> str:
    return f"Agents that use these tools: {', '.join(held['agents']) or 'none'}"


def _ref(resource: Json) -> Ref:
    return Ref(resource["metadata"]["namespace"], resource["metadata"]["name"])
