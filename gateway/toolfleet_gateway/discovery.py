"""The server's catalog, as the registry gets it. It is read from a process that belongs to no caller."""

import asyncio
import contextlib
from typing import Any

import msgspec

from toolfleet_api.config import Catalog, Json, digest, encode
from toolfleet_gateway import listings
from toolfleet_gateway.listings import KINDS, TOOLS, Kind, Listing
from toolfleet_gateway.pool import Pool
from toolfleet_runtime.mcp import RpcError

LIST_TIMEOUT = 10.0


class Discovery:
    def __init__(self, pool: Pool) -> None:
        self.about: Json = {}  # empty until the server has been met
        self.digest: str | None = None
        self._pool = pool
        self._lists: dict[Kind, Listing] = {}

    async def refresh(self) -> set[str]:
        """The sections that have changed. Raises `RpcError`."""
        old, pool = self._lists, self._pool
        if not self.about or pool.reference in pool.workers or pool.size() < pool.limit:
            new = await self._read()
        else:  # no room for a spare; a caller's tools will do, but its resources and prompts may be private
            tools = next((worker.tools for key, worker in pool.workers.items() if key.modern is None), None)
            new = {TOOLS: tools} if tools else {}
        self._lists = old | new
        changed = {kind for kind in new if kind not in old or new[kind].items != old[kind].items}
        if changed:
            self.digest = digest(self.catalog())
        if old and TOOLS in changed:
            for worker in pool.workers.values():
                worker.forget_tools()
        return {kind.section for kind in changed} if old else set()

    async def _read(self) -> dict[Kind, Listing]:
        pool = self._pool
        worker = await pool.obtain(pool.reference)
        lists = {TOOLS: await worker.check(pool.neighbours(worker))}

        async def add(kind: Kind) -> None:
            with contextlib.suppress(RpcError):  # the tools are of use without the other lists
                lists[kind] = await listings.read(worker.link, kind, LIST_TIMEOUT)

        await asyncio.gather(*(add(k) for k in KINDS.values() if k is not TOOLS and worker.link.offers(k.section)))
        if self.about and pool.workers.get(pool.reference) is not worker:
            return {}  # a caller has taken it meanwhile
        self.about = worker.link.about
        return lists

    def catalog(self) -> Catalog | None:
        if TOOLS not in self._lists:
            return None
        tools, resources, templates, prompts = map(self._items, KINDS.values())
        return Catalog(tools=tools, resources=resources, resource_templates=templates, prompts=prompts)

    def _items(self, kind: Kind) -> list[Any]:
        """Each in canonical JSON, since a large catalog as objects would double the gateway's memory."""
        items = self._lists[kind].items.values() if kind in self._lists else ()
        return [msgspec.Raw(encode(msgspec.json.decode(item))) for item in items]
