"""A server on whichever official Python SDK is installed: `... stdio | streamable-http | sse PORT`."""

import sys

transport, port = sys.argv[1], int(sys.argv[2])
try:
    from mcp.server.mcpserver import MCPServer

    server, options = MCPServer("sdk"), {} if transport == "stdio" else {"port": port}
except ImportError:
    from mcp.server.fastmcp import FastMCP

    server, options = FastMCP("sdk", port=port), {}


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


server.run(transport, **options)
