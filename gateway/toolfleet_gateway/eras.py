"""The handshake, and what it teaches about the eras that a server speaks."""

import time

from toolfleet_gateway.link import IDENTITY, Link
from toolfleet_gateway.messages import field, notification
from toolfleet_gateway.wire import Down, Upstream
from toolfleet_runtime import mcp
from toolfleet_runtime.mcp import RpcError

START_TIMEOUT = 120.0
PROBE_TIMEOUT = 5.0  # of an HTTP server, which is running already
_OF_ONE_ERA = ("protocolVersion", "supportedVersions", "resultType", "ttlMs", "cacheScope", "_meta")


class WrongEra(Down):
    def __init__(self) -> None:
        super().__init__("WrongTransport", "The server does not speak this era of MCP.")


class Eras:
    """An era is True if it is the modern one."""

    def __init__(self, upstream: Upstream) -> None:
        self.usual: bool | None = None  # the one in which the server was first met
        self._lacking: bool | None = True if upstream.legacy_only else None
        self._upstream = upstream
        self._start_seconds = 0.0

    def nearest(self, era: bool) -> bool:
        return not era if era == self._lacking else era

    async def greet(self, link: Link, era: bool | None) -> None:
        """Raises `WrongEra` if the server turns out to lack that one, and otherwise `Down`."""
        if era is None or era == self.usual:
            return await self._meet(link)
        try:
            return await _handshake(link, era, 2 + 3 * self._start_seconds if era else START_TIMEOUT)
        except RpcError as error:
            if isinstance(error, Down) and not self._upstream.processes and error.problem.reason != "WrongTransport":
                raise
            self._lacking = era
            raise WrongEra from None

    async def _meet(self, link: Link) -> None:
        upstream, began = self._upstream, time.monotonic()
        first = upstream.modern_first if self.usual is None else self.usual
        probing = self.usual is None and upstream.modern_first
        for era in (first,) if upstream.legacy_only else (first, not first):
            try:
                await _handshake(link, era, PROBE_TIMEOUT if era and probing else START_TIMEOUT)
            except Down as down:
                # An HTTP server may answer a request of the wrong era with any status at all.
                answered = down.code == mcp.LOST or down.problem.reason == "WrongTransport"
                if link.closed or not (answered and era is first and upstream.modern_first):
                    raise
            except RpcError as error:
                if error.code == mcp.BUSY:
                    raise Down("RemoteRefused", error.message) from None
                if error.code == mcp.TIMED_OUT and self.usual is not None:  # it is slow, not of another era
                    raise Down("Unreachable", error.message) from None
            else:
                self.usual, self._start_seconds = era, time.monotonic() - began
                self._lacking = self._lacking if era is first else first
                return
        raise Down("WrongTransport", f"The server accepts neither initialize nor server/discover. {upstream.silence}")


async def _handshake(link: Link, modern: bool, timeout: float) -> None:
    link.modern = modern
    if modern:
        found = await link.request("server/discover", {}, timeout)
        versions, meta = field(found, "supportedVersions"), field(found, "_meta")
        version = mcp.MODERN if isinstance(versions, list) and mcp.MODERN in versions else None
        info = meta.get(mcp.SERVER_KEY) if isinstance(meta, dict) else None
    else:
        hello = {"protocolVersion": mcp.LEGACY[0], "capabilities": link.questions.capabilities, "clientInfo": IDENTITY}
        found = await link.request("initialize", hello, timeout)
        version, info = field(found, "protocolVersion"), field(found, "serverInfo")
    if version not in (*mcp.VERSIONS, "2024-10-07"):
        raise RpcError(mcp.UNSUPPORTED_VERSION, "The server speaks no version of MCP that the gateway knows.")
    link.check_open()
    offers = field(found, "capabilities")
    link.about = {key: found[key] for key in found if key not in _OF_ONE_ERA}
    link.about |= {"capabilities": offers if isinstance(offers, dict) else {}, "serverInfo": info or IDENTITY}
    link.wire.version = version
    if not modern:
        link.wire.send(notification("notifications/initialized"))
