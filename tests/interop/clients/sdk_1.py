import asyncio
import sys

from mcp import ClientSession
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamablehttp_client
from tour import elicit, tour


async def visit(transport):
    async with transport as (reader, writer, *_), ClientSession(reader, writer, elicitation_callback=elicit) as client:
        await client.initialize()
        await tour(client)


asyncio.run(visit(streamablehttp_client(sys.argv[1])))
asyncio.run(visit(sse_client(sys.argv[1].replace("/mcp", "/sse"))))
