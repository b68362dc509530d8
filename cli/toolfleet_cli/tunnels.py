"""Port-forwards to the pods of servers and Agents, with the credentials to call them."""

import ssl
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from urllib.parse import quote

from toolfleet_api import names
from toolfleet_api.config import USER_HEADER, Json
from toolfleet_cli.endpoint import Endpoint
from toolfleet_cli.fleet import KINDS, Role
from toolfleet_cli.kubectl import RESOURCES
from toolfleet_cli.terminal import Failure, waiting
from toolfleet_cli.tether import Child
from toolfleet_operator.verdict import condition, holds

if TYPE_CHECKING:
    from toolfleet_cli.cluster import Cluster

PATIENCE = 180  # seconds to wait for a pod
TOKEN_LIFETIME = 600  # the least that Kubernetes grants


@dataclass
class Tunnel:
    resource: Json
    pod: str
    process: Child
    endpoint: Endpoint
    renew_at: float
    doubted: bool = False


class Tunnels:
    def __init__(self, cluster: "Cluster") -> None:
        self._cluster, self._kubectl = cluster, cluster.kubectl
        self._tunnels: dict[tuple[Role, str], Tunnel] = {}
        self._locks: dict[tuple[Role, str], threading.Lock] = defaultdict(threading.Lock)

    def endpoint(self, role: Role, name: str, broken: Endpoint | None = None) -> Endpoint:
        with self._locks[role, name]:
            tunnel = self._tunnels.get((role, name))
            if tunnel and (tunnel.endpoint is broken or self._outdated(role, name, tunnel)):
                tunnel = None  # it may still carry calls to a draining pod, and ends with that pod
            tunnel = self._tunnels[role, name] = tunnel or self._open(role, name)
            if time.time() > tunnel.renew_at:
                headers = {**tunnel.endpoint.headers, **self._authorization(tunnel.resource)}
                tunnel.endpoint = replace(tunnel.endpoint, headers=headers)
                tunnel.renew_at = time.time() + TOKEN_LIFETIME / 2
            return tunnel.endpoint

    def doubt(self) -> None:
        """After an upgrade, the old pod still answers for some seconds, with its old tools."""
        for tunnel in list(self._tunnels.values()):
            tunnel.doubted = True

    def _outdated(self, role: Role, name: str, tunnel: Tunnel) -> bool:
        doubted, tunnel.doubted = tunnel.doubted, False
        return tunnel.process.poll() is not None or (doubted and tunnel.pod not in self._serving_pods(role, name))

    def _open(self, role: Role, name: str) -> Tunnel:
        with ThreadPoolExecutor(3) as pool:
            first = pool.submit(self._serving_pods, role, name)
            user = pool.submit(self._user)
            # Each run of kubectl costs more than its requests.
            both = self._kubectl.get(f"{RESOURCES[role]}/{name}", f"configmaps/{names.CA_CONFIG_MAP}")
            found = {item["kind"]: item for item in both}
            resource = found.get(KINDS[role]) or self._cluster.resource(role, name)
            if not (pods := first.result()) or "url" not in resource.get("status", {}):
                resource, pods = self._wait_for_pod(role, name, resource)
            authorization = pool.submit(self._authorization, resource)
            process, port = self._kubectl.forward(pods[-1], names.PORT)
        url, tls = resource["status"]["url"], None
        try:
            if url.startswith("https:"):
                tls = ssl.create_default_context(cadata=(found.get("ConfigMap") or self._authority())["data"]["ca.crt"])
            endpoint = Endpoint(url, port, user.result() | authorization.result(), tls, forwarded=True)
        except Failure:
            self._kubectl.stop(process)
            raise
        return Tunnel(resource, pods[-1], process, endpoint, time.time() + TOKEN_LIFETIME / 2)

    def _authority(self) -> Json:
        for found in self._kubectl.get("configmaps", names.CA_CONFIG_MAP):
            return found
        raise Failure(f"ConfigMap {names.CA_CONFIG_MAP} is missing; is the operator running?")

    def _serving_pods(self, role: Role, name: str) -> list[str]:
        """The newest comes last."""
        pods = self._kubectl.get("pods", f"--selector={names.pod_label(role)}={name},{names.SERVING_LABEL}=true")
        staying = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        ready = [pod["metadata"] for pod in staying if holds(pod["status"], "Ready")]
        return [pod["name"] for pod in sorted(ready, key=lambda pod: pod["creationTimestamp"])]

    def _wait_for_pod(self, role: Role, name: str, resource: Json) -> tuple[Json, list[str]]:
        subject, deadline, woken = f"{KINDS[role]} {name}", time.monotonic() + PATIENCE, 0.0
        status = resource.get("status", {})
        with waiting(lambda: f"Waiting for a pod of {subject}: {condition(status, 'Ready').get('reason', 'new')}"):
            while True:
                current = status.get("observedGeneration") == resource["metadata"]["generation"]
                on_its_way = holds(status, "Ready") or not (holds(status, "Stalled") or _stopped(resource["spec"]))
                if (current and not on_its_way) or time.monotonic() > deadline:
                    raise Failure(f"{subject} is not ready. {self._cluster.why(resource)}")
                sleeps = resource["spec"].get("autoscale", {}).get("min") == 0 and holds(status, "Ready")
                if sleeps and time.time() > woken + 5:  # again, in case it was just going to sleep
                    woken = time.time()
                    change = {"metadata": {"annotations": {names.WAKE_ANNOTATION: str(woken)}}}
                    self._kubectl.patch("configmaps", names.registry(name), change)
                time.sleep(0.2)
                pods, resource = self._serving_pods(role, name), self._cluster.resource(role, name)
                status = resource.get("status", {})
                if pods and "url" in status:
                    return resource, pods

    def _user(self) -> dict[str, str]:
        version = "authentication.k8s.io/v1"
        body = {"apiVersion": version, "kind": "SelfSubjectReview"}
        review = self._kubectl.create(f"/apis/{version}/selfsubjectreviews", body)
        return {USER_HEADER: quote(review["status"]["userInfo"]["username"], safe=":@/")}

    def _authorization(self, resource: Json) -> dict[str, str]:
        namespace, account = self._cluster.caller(resource)
        spec = {"audiences": [resource["status"]["url"]], "expirationSeconds": TOKEN_LIFETIME}
        answer = self._kubectl.create(
            f"/api/v1/namespaces/{quote(namespace, safe='')}/serviceaccounts/{quote(account, safe='')}/token",
            {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec},
        )
        return {"authorization": f"Bearer {answer['status']['token']}"}


def _stopped(spec: Json) -> bool:
    return bool(spec.get("suspend") or (spec.get("replicas") == 0 and "autoscale" not in spec))
