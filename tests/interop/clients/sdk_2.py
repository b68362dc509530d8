import asyncio
import sys

from mcp import Client
from tour import elicit, tour


async def visit(mode):
    async with Client(sys.argv[1], mode=mode, elicitation_callback=elicit) as client:
        assert (client.protocol_version == "2026-07-28") == (mode == "auto")
        await tour(client)


for mode in ("auto", "legacy"):
    asyncio.run(visit(mode))
