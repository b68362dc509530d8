"""A server's tools and resources, as tools."""

from collections.abc import Iterator, Sequence
from functools import partial

from toolfleet_agent import content, gateways
from toolfleet_agent.messages import to_json
from toolfleet_agent.peers import Peers
from toolfleet_agent.tools import Origin, Result, Tool, object_schema, string
from toolfleet_api.config import Json, ServerTools
from toolfleet_api.text import one_line
from toolfleet_runtime import mcp

READ_RESOURCE = "read_resource"


def server_tools(peers: Peers, server: ServerTools) -> Iterator[Tool]:
    guarded = set(server.approval)
    for tool in server.catalog.tools:
        name = tool["name"]
        yield Tool(
            server.name,
            name,
            str(tool.get("description") or tool.get("title") or ""),
            tool.get("inputSchema"),
            partial(_call, peers, server, tool),
            guarded=name in guarded,
            fallback=server.fallbacks.get(name),
        )


async def _call(peers: Peers, server: ServerTools, tool: Json, arguments: Json, origin: Origin) -> Result:
    params = {"name": tool["name"], "arguments": arguments}
    try:
        result = await gateways.request(peers, server, "tools/call", params, origin, tool.get("inputSchema"))
    except mcp.RpcError as error:
        return Result(error.message, error=True, down=error.code == mcp.UNAVAILABLE)
    if result.get("resultType") == "input_required":
        return Result("The tool asks its client for further input, which an Agent cannot give.", error=True)
    return Result(content.of_result(result), error=result.get("isError") is True)


def resource_tools(peers: Peers, servers: Sequence[ServerTools]) -> list[Tool]:
    """One tool for the resources of all servers, if any has some."""
    having = {s.name: s for s in servers if s.catalog.resources or s.catalog.resource_templates}

    async def read(arguments: Json, origin: Origin) -> Result:
        server, uri = having.get(string(arguments, "server")), string(arguments, "uri", "")
        if server is None:
            return Result(f"Only these servers have resources: {', '.join(having)}.", error=True)
        if not uri:
            return Result("\n".join(_listing(server)))
        try:
            result = await gateways.request(peers, server, "resources/read", {"uri": uri}, origin)
        except mcp.RpcError as error:
            return Result(error.message, error=True)
        return Result("\n".join(map(content.of_block, content.listed(result, "contents"))) or "(empty)")

    lines = [line for server in having.values() for line in _listing(server)]
    description = "\n".join([f"Reads a resource. These servers have some: {', '.join(having)}.", *lines[:20]])
    schema = object_schema({"server": "The server."}, {"uri": "The resource's URI. Leave it out to list them all."})
    return [Tool("", READ_RESOURCE, description, schema, read)] if having else []


def _listing(server: ServerTools) -> Iterator[str]:
    for item in (*server.catalog.resources, *server.catalog.resource_templates):
        about = one_line(str(item.get("description") or item.get("name") or ""), 150)
        yield to_json({"server": server.name, "uri": item.get("uri") or item.get("uriTemplate"), "about": about})
