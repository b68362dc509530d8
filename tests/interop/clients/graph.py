"""A LangGraph graph whose tool node runs a scripted tool call."""

import asyncio
import sys

from langchain_core.messages import AIMessage
from langchain_mcp_adapters.client import MultiServerMCPClient
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode


async def main():
    tools = await MultiServerMCPClient({"fleet": {"transport": "streamable_http", "url": sys.argv[1]}}).get_tools()
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(tools)).add_edge(START, "tools").compile()
    request = AIMessage("", tool_calls=[{"id": "1", "name": "test_simple_text", "args": {}}])
    print((await graph.ainvoke({"messages": [request]}))["messages"][-1].content)


asyncio.run(main())
