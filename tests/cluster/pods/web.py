"""A server on the official SDK: `web.py streamable-http|sse`. With $KEY, the tool tells whether the header had it."""

import asyncio
import os
import sys
import time

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("web")


@server.tool()
def add(a: int, b: int) -> int:
    """Adds."""
    return a + b


@server.tool()
def has_key(ctx: Context) -> bool:
    """Whether the request carried the key."""
    return ctx.request_context.request.headers.get("x-key") == f"Key {os.environ['KEY']}"


@server.tool()
async def freeze() -> None:
    """Answers, and then hangs the whole server."""
    asyncio.get_running_loop().call_later(3, time.sleep, 3600)


server.run(sys.argv[1], host="0.0.0.0", port=int(os.environ.get("PORT", 8000)))
