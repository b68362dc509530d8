"""A peer's agent loop, in the peer's own environment: `python agent_peers.py NAME MODEL_URL MCP_URL`.

It answers each line of standard input with a line of JSON. Each peer holds its MCP session open, keeps its tool list,
and has tracing off.
"""

import asyncio
import contextlib
import json
import sys


@contextlib.asynccontextmanager
async def langgraph(model_url, mcp_url):
    from langchain.agents import create_agent
    from langchain_mcp_adapters.client import MultiServerMCPClient
    from langchain_mcp_adapters.tools import load_mcp_tools
    from langchain_openai import ChatOpenAI

    async with MultiServerMCPClient({"echo": {"url": mcp_url, "transport": "streamable_http"}}).session(
        "echo"
    ) as session:
        model = ChatOpenAI(model="scripted", base_url=model_url, api_key="none")
        agent = create_agent(model, await load_mcp_tools(session))

        async def ask(question):
            return (await agent.ainvoke({"messages": [("user", question)]}))["messages"][-1].content

        yield ask


@contextlib.asynccontextmanager
async def openai_agents(model_url, mcp_url):
    import agents
    from agents.mcp import MCPServerStreamableHttp
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    async with MCPServerStreamableHttp({"url": mcp_url}, cache_tools_list=True) as server:
        model = agents.OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=model_url, api_key="none"))
        agent = agents.Agent("bench", model=model, mcp_servers=[server])

        async def ask(question):
            return (await agents.Runner.run(agent, question, max_turns=20)).final_output

        yield ask


@contextlib.asynccontextmanager
async def pydantic_ai(model_url, mcp_url):
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=model_url, api_key="none"))
    async with Agent(model, toolsets=[MCPToolset(mcp_url)]) as agent:

        async def ask(question):
            return (await agent.run(question)).output

        yield ask


async def main(name, model_url, mcp_url):
    peer = {"LangGraph": langgraph, "openai-agents": openai_agents, "pydantic-ai": pydantic_ai}[name]
    async with peer(model_url, mcp_url) as ask:
        while question := await asyncio.to_thread(sys.stdin.readline):
            print(json.dumps(await ask(question)), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
