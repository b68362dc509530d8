"""A fleet's tools, for a loop of your own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence

from toolfleet_agent import content, gateways
from toolfleet_agent.peers import Peers
from toolfleet_agent.servers import server_tools
from toolfleet_agent.toolbox import Toolbox
from toolfleet_agent.tools import Origin
from toolfleet_api.config import Catalog, Json, ServerTools, matches
from toolfleet_runtime import mcp

_MAX_PAGES = 1000


@contextlib.asynccontextmanager
async def connect(
    servers: Mapping[str, str],
    *,
    token: str | Callable[[str], str] | None = None,
    ca: str | None = None,
    require_approval: Sequence[str] = (),
) -> AsyncIterator[Toolbox]:
    """The tools that `token` may use at the gateways, which `servers` gives as URLs by name.

    Raises `ConnectionError` if a server cannot be listed, and `ValueError` if a glob in `require_approval` matches no
    `SERVER/TOOL`.
    """
    peers = Peers()
    peers.configure(lambda url: f"Bearer {token(url) if callable(token) else token}".strip() if token else None, ca)
    try:
        listed = await asyncio.gather(*(_list(peers, name, url) for name, url in servers.items()))
        tools = [tool for server in listed for tool in server_tools(peers, server)]
        for glob in require_approval:
            if not (guarded := [tool for tool in tools if matches(f"{tool.server}/{tool.name}", [glob])]):
                raise ValueError(f"require_approval: {glob!r} matches no SERVER/TOOL.")
            for tool in guarded:
                tool.guarded = True
        yield Toolbox(tools)
    finally:
        await peers.close()


async def _list(peers: Peers, name: str, url: str) -> ServerTools:
    server = ServerTools(name=name, url=url, catalog=Catalog())
    params: Json = {}
    for _ in range(_MAX_PAGES):
        try:
            page = await gateways.request(peers, server, "tools/list", params, Origin())
        except mcp.RpcError as error:
            raise ConnectionError(f"Cannot list the tools of {name}: {error.message}") from None
        server.catalog.tools.extend(content.listed(page, "tools"))
        if not page.get("nextCursor"):
            return server
        params = {"cursor": page["nextCursor"]}
    raise ConnectionError(f"The tool list of {name} does not end.")
