"""Follows the state of every running gateway and agent, each in a task of its own, so that none delays another."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import aiohttp
import msgspec

from toolfleet_api import egress, names
from toolfleet_api.config import Catalog, Json, Record, State
from toolfleet_api.grants import Resource
from toolfleet_operator.kinds import Key
from toolfleet_operator.pods import Pod
from toolfleet_operator.site import ClusterSite
from toolfleet_runtime import tls

T = TypeVar("T")
FAULTS = (aiohttp.ClientError, TimeoutError, msgspec.DecodeError)
MAX_ANSWER = 32 * 1024 * 1024
PATIENCE = 10  # seconds without an answer before that counts as a fault


class Discovery(Record, frozen=True, kw_only=True):
    catalog: Catalog
    lock: str | None = None


@dataclass
class Probe:
    resource: Resource
    address: str
    wait: int
    state: State | None = None
    changed_at: float = 0
    fault: str | None = None
    found: Discovery | None = None
    task: asyncio.Task[None] = field(init=False)


class Probes:
    def __init__(self, site: Callable[[], ClusterSite], wake: Callable[[Key], None]) -> None:
        self._site, self._wake = site, wake
        self._probes: dict[Key, dict[str, Probe]] = {}
        self.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), auto_decompress=False)

    def follow(self, key: Key, resource: Resource, objects: list[Json], closely: bool) -> list[Pod]:
        """Starts and stops probes to match the pods. `closely` asks for their load every second."""
        old, new, pods = self._probes.pop(key, {}), {}, []
        for pod in map(Pod, sorted(objects, key=lambda obj: obj["metadata"]["name"])):
            if pod.address and not pod.leaving:
                probe, wait = old.get(pod.name), 1 if closely else 30
                if probe and (probe.address, probe.wait) == (pod.address, wait):
                    del old[pod.name]
                else:
                    probe = Probe(resource, pod.address, wait)
                    probe.task = asyncio.create_task(self._poll(key, probe))
                new[pod.name] = probe
                pod = Pod(pod.obj, probe.state, probe.changed_at, probe.fault)
            pods.append(pod)
        for probe in old.values():
            probe.task.cancel()
        if new:
            self._probes[key] = new
        return pods

    def forget(self, key: Key) -> None:
        for probe in self._probes.pop(key, {}).values():
            probe.task.cancel()

    def discovery(self, key: Key, pod: Pod) -> Discovery | None:
        return self._probes[key][pod.name].found

    def dial(self, resource: Resource, address: str, port: int, path: str) -> Json:
        """The arguments of an aiohttp request to one address of a resource."""
        site = self._site()
        if not site.settings.tls:
            return {"url": f"http://{egress.join(address, port)}{path}"}
        return {
            "url": f"https://{egress.join(address, port)}{path}",
            "ssl": tls.fleet(site.facts.keyring.authority.bundle),
            "server_hostname": names.service_host(resource),
        }

    async def reachable(self, resource: Resource, service_address: str) -> bool:
        """Whether the Service leads to a pod yet: a ready pod is not in it at once."""
        try:
            await self._get(resource, service_address, names.SERVICE_PORT, "/admin/state", State, 0.3)
        except FAULTS:
            return False
        return True

    async def _get(self, resource: Resource, address: str, port: int, path: str, kind: type[T], patience: float) -> T:
        site = self._site()
        async with self.session.get(
            **self.dial(resource, address, port, path),
            headers={"Authorization": site.facts.keyring.signer.authorization(site.url(resource))},
            timeout=aiohttp.ClientTimeout(total=patience + 5, sock_connect=patience),
            allow_redirects=False,
            raise_for_status=True,
        ) as response:
            if (response.content_length or MAX_ANSWER) >= MAX_ANSWER:
                raise aiohttp.ClientPayloadError(f"its answer is larger than {MAX_ANSWER} bytes")
            return msgspec.json.decode(await response.read(), type=kind)

    async def _poll(self, key: Key, probe: Probe) -> None:
        answered = time.monotonic()
        while True:
            before = (probe.state and probe.state.version, probe.fault)
            try:
                await self._ask(probe)
                answered, probe.fault = time.monotonic(), None
            except FAULTS as error:
                if time.monotonic() - answered > PATIENCE:
                    probe.state, probe.fault = None, type(error).__name__
            if probe.wait == 1 or before != (probe.state and probe.state.version, probe.fault):
                self._wake(key)
            await asyncio.sleep(2 if probe.fault else 0.1)

    async def _ask(self, probe: Probe) -> None:
        old = probe.state
        path = f"/admin/state?after={old.version if old else ''}&wait={probe.wait}"
        patience = probe.wait if old else 3 if probe.fault else 0.3
        state = await self._get(probe.resource, probe.address, names.PORT, path, State, patience)
        if state.report.catalog and state.report.catalog != (old and old.report.catalog):
            probe.found = await self._get(probe.resource, probe.address, names.PORT, "/admin/catalog", Discovery, 20)
            probe.changed_at = time.monotonic()
        probe.state = state
