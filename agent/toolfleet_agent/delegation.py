"""Another Agent, as a tool."""

import msgspec

from toolfleet_agent.names import function_name
from toolfleet_agent.peers import Lost, Peers, Unreachable
from toolfleet_agent.tools import Approval, Origin, Paused, Result, Tool, object_schema, string
from toolfleet_api.config import AgentTool, Json

ASK = "ask"
MESSAGE = "The question or task, complete in itself."


def agent_tool(peers: Peers, agent: AgentTool) -> Tool:
    async def ask(arguments: Json, origin: Origin) -> Result:
        return await _run(
            peers, agent, {"messages": [{"role": "user", "content": string(arguments, "message")}]}, origin
        )

    async def resume(conversation: str, decisions: dict[str, bool], origin: Origin) -> Result:
        return await _run(peers, agent, {"toolfleet": {"conversation": conversation, "approvals": decisions}}, origin)

    return Tool(
        f"agent:{agent.name}",
        ASK,
        f"Asks the agent {agent.name}. {agent.description}".strip(),
        object_schema({"message": MESSAGE}),
        ask,
        guarded=agent.approval,
        resume=resume,
        function=function_name("", f"{ASK}_{agent.name.replace('/', '_')}"),
    )


async def _run(peers: Peers, agent: AgentTool, request: Json, origin: Origin) -> Result:
    headers, body = {"content-type": "application/json"}, msgspec.json.encode(request)
    try:
        answer = await peers.request(agent.url, headers, body, origin.user, "/v1/chat/completions")
    except Unreachable as error:
        return Result(f"The agent {agent.name} cannot be reached: {error}", error=True, down=True)
    except Lost as error:
        return Result(f"The agent {agent.name} did not answer: {error}. It may have acted.", error=True)
    if answer.status != 200:
        message = answer.body.get("error", {}).get("message", f"HTTP {answer.status}")
        acted = " It may have acted." if answer.status >= 500 else ""
        return Result(f"The agent {agent.name} failed: {message}{acted}", error=True)
    run = answer.body["toolfleet"]
    if run["stop"] == "approval":
        raise Paused(run["conversation"], msgspec.convert(run["approvals"], list[Approval]))
    return Result(answer.body["choices"][0]["message"]["content"] or "(no answer)", error=run["stop"] != "answer")
