# /// script
# dependencies = ["langchain", "langchain-mcp-adapters", "langchain-openai", "mcp<2"]
# ///
"""A LangGraph agent on the fleet's tools. What follows the question goes to `toolfleet connect`.

OPENAI_API_KEY=KEY uv run examples/langgraph/graph.py "How much Item B is in stock?" -f examples/inventory inventory
"""

import asyncio
import os
import sys

from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools


async def main(question: str, *options: str) -> None:
    fleet = {"transport": "stdio", "command": "toolfleet", "args": ["connect", *options], "env": dict(os.environ)}
    # Without a session that stays open, the adapter starts the command again for every call.
    async with MultiServerMCPClient({"fleet": fleet}).session("fleet") as session:
        agent = create_agent("openai:gpt-5-mini", await load_mcp_tools(session))
        state = await agent.ainvoke({"messages": [{"role": "user", "content": question}]})
    print(state["messages"][-1].content)


asyncio.run(main(*sys.argv[1:]))
