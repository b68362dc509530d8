"""A link, with what the gateway keeps up to date for it: its tools, its subscriptions, and whether it still answers."""

import asyncio
import contextlib
import time
from collections.abc import Collection

from toolfleet_gateway import listings
from toolfleet_gateway.hangs import unless_hung
from toolfleet_gateway.link import Link
from toolfleet_gateway.listings import TOOLS, Listing
from toolfleet_gateway.wire import spawn
from toolfleet_runtime.mcp import RpcError

LIST_TIMEOUT = 300
SUBSCRIBE_TIMEOUT = 10
RELIST_AFTER = 1  # seconds, for a tool that is not listed
CHANGES = {"tools": "toolsListChanged", "prompts": "promptsListChanged", "resources": "resourcesListChanged"}


class Worker:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.tools: Listing | None = None  # None while they may have changed
        self.uris: frozenset[str] = frozenset()
        self.acknowledged = asyncio.Event()
        self._listed = 0.0
        self._listing: asyncio.Task[Listing] | None = None
        self._listener: asyncio.Task[object] | None = None
        self._subscribing = asyncio.Lock()

    def forget_tools(self) -> None:
        self.tools = self._listing = None

    async def list_tools(self) -> Listing:
        if not self._listing or self._listing.done():
            self._listing = spawn(self._list_tools())
        return await asyncio.shield(self._listing)

    async def _list_tools(self) -> Listing:
        tools = await listings.read(self.link, TOOLS, LIST_TIMEOUT)
        if self._listing is asyncio.current_task():
            self.tools, self._listed = tools, time.monotonic()
        return tools

    async def tools_with(self, name: str) -> Listing:
        """A call may have added the tool, and over HTTP its answer can overtake the news of that."""
        fresh = self.link.answered <= self._listed > time.monotonic() - RELIST_AFTER
        if self.tools and (name in self.tools.items or fresh):
            return self.tools
        return await self.list_tools()

    async def check(self, neighbours: Collection[Link]) -> Listing:
        """Lists the tools, which every server answers."""
        return await unless_hung(self.list_tools(), self.link, neighbours, new=not self._listed)

    async def subscribe(self, uris: frozenset[str]) -> None:
        """Has the server report changes to its lists, and to exactly these resources."""
        async with self._subscribing:
            if self.link.modern:
                await self._listen(uris)
                return
            self.link.wire.listen()
            for uri in self.uris - uris:
                self.uris -= {uri}
                with contextlib.suppress(RpcError):
                    await self.link.request("resources/unsubscribe", {"uri": uri}, SUBSCRIBE_TIMEOUT)
            for uri in uris - self.uris:
                await self.link.request("resources/subscribe", {"uri": uri}, SUBSCRIBE_TIMEOUT)
                self.uris |= {uri}

    async def _listen(self, uris: frozenset[str]) -> None:
        if (old := self._listener) and not old.done() and uris == self.uris:
            return
        wanted: dict[str, object] = {
            flag: True for name, flag in CHANGES.items() if self.link.offers(name, "listChanged")
        }
        if uris:
            wanted["resourceSubscriptions"] = sorted(uris)
        self.uris, self._listener = uris, None
        if wanted:
            self.acknowledged.clear()
            self._listener = spawn(self.link.request("subscriptions/listen", {"notifications": wanted}, None))
            self._listener.add_done_callback(lambda _: self.acknowledged.set())
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self.acknowledged.wait()
        if old:
            old.cancel()
