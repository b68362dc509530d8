"""MCP has no batches. Send the calls at once: each has its own answer, timeout and error.

python examples/parallel-calls/calls.py -f examples/own-server
"""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters

TEXTS = ["to be or not to be", "", "a rose is a rose is a rose"]


async def main() -> None:
    fleet = StdioServerParameters(command="toolfleet", args=["connect", *sys.argv[1:]], env=dict(os.environ))
    async with Client(fleet) as client:
        calls = [client.call_tool("words__count_words", {"text": text, "top": 1}) for text in TEXTS]
        for text, result in zip(TEXTS, await asyncio.gather(*calls), strict=True):
            print(f"{text!r}: {'failed' if result.is_error else result.structured_content}")


asyncio.run(main())
