"""Leader election on a Lease."""

import asyncio
import logging
import time
from datetime import UTC, datetime

import aiohttp

from toolfleet_api.config import Json
from toolfleet_operator.kinds import LEASE
from toolfleet_operator.kube import ApiError, Kube

log = logging.getLogger(__name__)
NAME = "toolfleet"
DURATION = 15
RENEW_DEADLINE = 10
PERIOD = 2
PASSING_FAULTS = (ApiError, aiohttp.ClientError, TimeoutError)


class Lease:
    def __init__(self, kube: Kube, namespace: str, identity: str) -> None:
        self._kube, self._namespace, self._identity = kube, namespace, identity
        self._seen: tuple[object, float] = (None, 0)  # by our own clock, since nodes' clocks differ

    async def acquire(self) -> None:
        while not await self._claim(self._identity):
            await asyncio.sleep(PERIOD / 2)

    async def hold(self) -> None:
        """Raises TimeoutError before another replica could take over."""
        while True:
            async with asyncio.timeout(RENEW_DEADLINE):
                await asyncio.sleep(PERIOD)
                await self.acquire()

    async def release(self) -> None:
        await self._claim("")

    async def _claim(self, holder: str) -> bool:
        try:
            lease = await self._kube.get(LEASE, self._namespace, NAME)
            if lease and not self._free(lease["spec"]):
                return False
            now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            spec = {"holderIdentity": holder, "leaseDurationSeconds": DURATION, "renewTime": now}
            if lease:
                await self._kube.request("PUT", LEASE.path(self._namespace, NAME), lease | {"spec": spec})
            else:
                await self._kube.request(
                    "POST", LEASE.path(self._namespace), {"metadata": {"name": NAME}, "spec": spec}
                )
        except PASSING_FAULTS as error:
            log.warning("Cannot write the lease: %r", error)
            return False
        return True

    def _free(self, spec: Json) -> bool:
        if spec != self._seen[0]:
            self._seen = (spec, time.monotonic())
        return spec.get("holderIdentity", "") in ("", self._identity) or time.monotonic() - self._seen[1] > DURATION
