"""A fleet in a cluster: tools come from the registry, and calls go through a port-forward."""

import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from urllib.parse import quote

from toolfleet_api import names, registry
from toolfleet_api.config import USER_HEADER, Json, matches
from toolfleet_api.names import CLI_ACCOUNT, GROUP
from toolfleet_cli.endpoint import Endpoint
from toolfleet_cli.fleet import KINDS, Fleet, Role, Standing
from toolfleet_cli.kubectl import Kubectl
from toolfleet_cli.terminal import Failure, tell, waiting
from toolfleet_cli.tether import Child
from toolfleet_operator.verdict import condition, holds

PATIENCE = 180  # seconds to wait for a pod
TOKEN_LIFETIME = 600  # the least that Kubernetes grants
RESOURCES = {"server": f"mcpservers.{GROUP}", "agent": f"agents.{GROUP}"}


@dataclass
class Tunnel:
    resource: Json
    process: Child
    endpoint: Endpoint
    renew_at: float


class Cluster(Fleet):
    def __init__(self, kubectl: Kubectl, account: str | None = None) -> None:
        self.kubectl, self._account = kubectl, account
        self.flags = kubectl.flags + ([f"--service-account={account}"] if account else [])
        self._tunnels: dict[tuple[Role, str], Tunnel] = {}
        self._locks: dict[tuple[Role, str], threading.Lock] = defaultdict(threading.Lock)

    def place(self) -> str:
        return f"namespace {self.kubectl.namespace()}"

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
                raise Failure(
                    f"MCPServer {name} has published no tools yet. {self._why(self.resource('server', name))}"
                )
            tell(f"MCPServer {name} is missing, or has published no tools yet.")
        if self._account:
            globs = {
                found["metadata"]["name"]: self._admitted(found) for found in self.kubectl.get(RESOURCES["server"])
            }
            tools = {
                name: [t for t in listed if matches(t["name"], globs.get(name, ()))] for name, listed in tools.items()
            }
        return tools

    def reach(self, server: str) -> list[Json]:
        with ThreadPoolExecutor(1) as pool:
            early = pool.submit(self.tools, [server])
            self.endpoint("server", server)
        # A server that had to be waited for may have published its tools only now.
        return (self.tools([server]) if early.exception() else early.result())[server]

    def _admitted(self, server: Json) -> list[str]:
        home = server["metadata"]["namespace"]
        callers: list[Json] = [{"serviceAccount": CLI_ACCOUNT, "tools": ["*"]}, *server["spec"].get("access", [])]
        me = _qualified(self._account or CLI_ACCOUNT, home)
        return [glob for c in callers if _qualified(c.get("serviceAccount", ""), home) == me for glob in c["tools"]]

    def endpoint(self, role: Role, name: str, broken: Endpoint | None = None) -> Endpoint:
        with self._locks[role, name]:
            tunnel = self._tunnels.get((role, name))
            if tunnel and (tunnel.endpoint is broken or tunnel.process.poll() is not None):
                tunnel = None  # it may still carry calls to a draining pod, and ends with that pod
            tunnel = self._tunnels[role, name] = tunnel or self._open(role, name)
            if time.time() > tunnel.renew_at:
                headers = {**tunnel.endpoint.headers, **self._authorization(tunnel.resource)}
                tunnel.endpoint = replace(tunnel.endpoint, headers=headers)
                tunnel.renew_at = time.time() + TOKEN_LIFETIME / 2
            return tunnel.endpoint

    def _open(self, role: Role, name: str) -> Tunnel:
        with ThreadPoolExecutor(3) as pool:
            first = pool.submit(self._serving_pod, role, name)
            user = pool.submit(self._user)
            # Each run of kubectl costs more than its requests.
            both = self.kubectl.get(f"{RESOURCES[role]}/{name}", f"configmaps/{names.CA_CONFIG_MAP}")
            found = {item["kind"]: item for item in both}
            resource = found.get(KINDS[role]) or self.resource(role, name)
            if not (pod := first.result()) or "url" not in resource.get("status", {}):
                resource, pod = self._wait_for_pod(role, name, resource)
            authorization = pool.submit(self._authorization, resource)
            process, port = self.kubectl.forward(pod, names.PORT)
        url, tls = resource["status"]["url"], None
        try:
            if url.startswith("https:"):
                tls = ssl.create_default_context(cadata=(found.get("ConfigMap") or self._authority())["data"]["ca.crt"])
            endpoint = Endpoint(url, port, user.result() | authorization.result(), tls, forwarded=True)
        except Failure:
            self.kubectl.stop(process)
            raise
        return Tunnel(resource, process, endpoint, time.time() + TOKEN_LIFETIME / 2)

    def _authority(self) -> Json:
        for found in self.kubectl.get("configmaps", names.CA_CONFIG_MAP):
            return found
        raise Failure(f"ConfigMap {names.CA_CONFIG_MAP} is missing; is the operator running?")

    def _serving_pod(self, role: Role, name: str) -> str | None:
        pods = self.kubectl.get("pods", f"--selector={names.pod_label(role)}={name},{names.SERVING_LABEL}=true")
        staying = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        ready = [pod["metadata"] for pod in staying if holds(pod["status"], "Ready")]
        return max(ready, key=lambda pod: pod["creationTimestamp"])["name"] if ready else None

    def _wait_for_pod(self, role: Role, name: str, resource: Json) -> tuple[Json, str]:
        subject, deadline, woken = f"{KINDS[role]} {name}", time.monotonic() + PATIENCE, 0.0
        status = resource.get("status", {})
        with waiting(lambda: f"Waiting for a pod of {subject}: {condition(status, 'Ready').get('reason', 'new')}"):
            while True:
                current = status.get("observedGeneration") == resource["metadata"]["generation"]
                on_its_way = holds(status, "Ready") or not (holds(status, "Stalled") or _stopped(resource["spec"]))
                if (current and not on_its_way) or time.monotonic() > deadline:
                    raise Failure(f"{subject} is not ready. {self._why(resource)}")
                sleeps = resource["spec"].get("autoscale", {}).get("min") == 0 and holds(status, "Ready")
                if sleeps and time.time() > woken + 5:  # again, in case it was just going to sleep
                    woken = time.time()
                    change = {"metadata": {"annotations": {names.WAKE_ANNOTATION: str(woken)}}}
                    self.kubectl.patch("configmaps", names.registry(name), change)
                time.sleep(0.2)
                pod, resource = self._serving_pod(role, name), self.resource(role, name)
                status = resource.get("status", {})
                if pod and "url" in status:
                    return resource, pod

    def _why(self, resource: Json) -> str:
        ready = condition(resource.get("status", {}), "Ready")
        cause = ready.get("message", "The operator has not seen it; is the operator running?")
        return f"{cause} See `{self.command_line('status', resource['metadata']['name'])}`."

    def _user(self) -> dict[str, str]:
        version = "authentication.k8s.io/v1"
        body = {"apiVersion": version, "kind": "SelfSubjectReview"}
        review = self.kubectl.create(f"/apis/{version}/selfsubjectreviews", body)
        return {USER_HEADER: quote(review["status"]["userInfo"]["username"], safe=":@/")}

    def _authorization(self, resource: Json) -> dict[str, str]:
        namespace, account = _qualified(self._account or CLI_ACCOUNT, resource["metadata"]["namespace"])
        spec = {"audiences": [resource["status"]["url"]], "expirationSeconds": TOKEN_LIFETIME}
        answer = self.kubectl.create(
            f"/api/v1/namespaces/{quote(namespace, safe='')}/serviceaccounts/{quote(account, safe='')}/token",
            {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec},
        )
        return {"authorization": f"Bearer {answer['status']['token']}"}

    def follow(self, changed: Callable[[], None]) -> None:
        while True:
            for _ in self.kubectl.watch("configmaps", f"--selector={names.REGISTRY_LABEL}=true"):
                changed()
            time.sleep(5)  # without the right to watch, this polls
            changed()

    def standings(self, name: str | None) -> list[Standing]:
        from toolfleet_cli.diagnosis import standings

        return standings(self, name)

    def close(self) -> None:
        self.kubectl.close()


def _qualified(account: str, home: str) -> tuple[str, str]:
    namespace, _, name = account.rpartition("/")
    return namespace or home, name


def _stopped(spec: Json) -> bool:
    return bool(spec.get("suspend") or (spec.get("replicas") == 0 and "autoscale" not in spec))
