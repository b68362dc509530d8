"""The Agent as an MCP server with one tool. It keeps no session, so any replica can take any request."""

import re
import secrets
from importlib.metadata import version
from itertools import count
from weakref import WeakValueDictionary

import msgspec

from toolfleet_agent import elicitation
from toolfleet_agent.agent import Agent
from toolfleet_agent.delegation import ASK, MESSAGE
from toolfleet_agent.exchange import Exchange
from toolfleet_agent.messages import Message, to_json
from toolfleet_agent.runs import CONVERSATION_ID, Request
from toolfleet_agent.tools import BadArgument, object_schema, string
from toolfleet_api.config import Json
from toolfleet_api.text import one_line
from toolfleet_runtime import mcp, tracing
from toolfleet_runtime.asgi import HttpError

_SESSION = b"mcp-session-id"
_ELICITS = b"elicits-"  # how a session id begins if its client can ask its user
_CODES = {400: mcp.INVALID_REQUEST, 401: mcp.DENIED, 403: mcp.DENIED, 429: mcp.BUSY}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_VERSION = version("toolfleet")
_running: WeakValueDictionary[object, Exchange] = WeakValueDictionary()  # older clients cancel without hanging up


class _Rpc(msgspec.Struct):
    id: int | str | None = None
    method: str | None = None
    params: Json | None = None
    result: Json | None = None


async def handle(agent: Agent, exchange: Exchange) -> None:
    if exchange.verb == "DELETE":  # there is nothing to end
        return await exchange.finish(b"{}")
    if exchange.verb != "POST":
        return await exchange.finish(b"", 405, [(b"allow", b"POST, DELETE")])
    rpc = await exchange.body(_Rpc)
    if rpc.method is None or rpc.id is None:
        await _hear(agent, exchange, rpc)
        return await exchange.finish(b"", 202)
    exchange.request_id, params = rpc.id, rpc.params or {}
    meta = _object(params, "_meta")
    modern = rpc.method != "initialize" and mcp.is_modern(exchange.headers, meta)
    try:
        if modern:
            mcp.check_modern(exchange.headers, rpc.method, str(params["name"]) if "name" in params else None, meta)
        with tracing.Span(f"mcp {rpc.method if rpc.method == 'tools/call' else 'other'}", meta.get("traceparent")):
            result = await _answer(agent, exchange, rpc.method, params, modern)
    except mcp.RpcError as error:
        status = error.status or (modern and mcp.STATUS.get(error.code)) or 200
        return await exchange.finish(error.reply(rpc.id), status)
    headers = []
    if modern:
        result = {"resultType": "complete", "_meta": {mcp.SERVER_KEY: _info(agent)}} | result
    elif rpc.method == "initialize":
        prefix = _ELICITS if elicitation.possible(_object(params, "capabilities")) else b""
        headers.append((_SESSION, prefix + secrets.token_hex(12).encode()))
    return await exchange.finish(mcp.reply(rpc.id, result), headers=headers)


async def refuse(exchange: Exchange, error: HttpError) -> None:
    code = _CODES.get(error.status, mcp.INTERNAL_ERROR)
    await exchange.finish(mcp.RpcError(code, error.message).reply(exchange.request_id), error.status, error.headers)


async def _hear(agent: Agent, exchange: Exchange, rpc: _Rpc) -> None:
    """An older client's answer to an elicitation, or its notification."""
    if rpc.method is None and isinstance(rpc.id, str) and re.match(CONVERSATION_ID, rpc.id):
        await agent.stored().answer(exchange.asker().key, rpc.id, elicitation.approves(rpc.result))
    cancels = rpc.method == "notifications/cancelled" and _SESSION in exchange.headers
    if cancels and (running := _running.get(_key(exchange, (rpc.params or {}).get("requestId")))):
        running.cancel()


async def _answer(agent: Agent, exchange: Exchange, method: str, params: Json, modern: bool) -> Json:
    offers: Json = {"capabilities": {"tools": {}}}
    match method, modern:
        case "initialize", False:
            return offers | {
                "protocolVersion": mcp.negotiate(params.get("protocolVersion")),
                "serverInfo": _info(agent),
            }
        case "server/discover", True:
            return offers | {"supportedVersions": mcp.VERSIONS} | _UNCACHED
        case "ping", False:
            return {}
        case "tools/list", _:
            return {"tools": [_tool(agent)]} | (_UNCACHED if modern else {})
        case "tools/call", _:
            if params.get("name") != ASK:
                raise mcp.RpcError(mcp.INVALID_PARAMS, f"The only tool here is {ASK}.")
            stream = b"text/event-stream" in exchange.headers.get(b"accept", b"")
            _running[_key(exchange, exchange.request_id)] = exchange
            try:
                return await exchange.attend(_call(agent, exchange, params, modern, stream), stream)
            except (BadArgument, HttpError) as error:
                return _text(str(error), error=True)
    raise mcp.RpcError(mcp.METHOD_NOT_FOUND, "An Agent serves only tools.")


async def _call(agent: Agent, exchange: Exchange, params: Json, modern: bool, stream: bool) -> Json:
    meta, request, progress = _object(params, "_meta"), _request(exchange, params), count(1)

    async def report(step: Json) -> None:
        text = one_line(f"{step['type']} {step['tool']}" if "tool" in step else step["text"])
        update = {"progressToken": meta["progressToken"], "progress": next(progress), "message": text}
        await exchange.event({"jsonrpc": "2.0", "method": "notifications/progress", "params": update})

    request.on_step = report if stream and "progressToken" in meta else None
    outcome = await agent.run(request)
    if outcome.approvals and modern and elicitation.possible(meta[mcp.CAPABILITIES_KEY]):
        questions = {approval.id: elicitation.question(approval) for approval in outcome.approvals}
        return {"resultType": "input_required", "inputRequests": questions, "requestState": outcome.conversation}
    asks = stream and not modern and exchange.headers.get(_SESSION, b"").startswith(_ELICITS)
    while asks and outcome.approvals:
        if not (decisions := await elicitation.ask(agent.stored(), exchange, outcome.approvals)):
            break
        outcome = await agent.run(
            Request(request.asker, conversation=outcome.conversation, decisions=decisions, on_step=request.on_step)
        )
    if outcome.approvals:
        pause = to_json({"conversation": outcome.conversation, "approvals": outcome.approvals})
        return _text(f"{outcome.text} This client cannot give it; decide through chat completions: {pause}", error=True)
    return _text(outcome.text, error=outcome.stop != "answer")


def _key(exchange: Exchange, request_id: object) -> object:
    return exchange.asker(), exchange.headers.get(_SESSION), repr(request_id)


def _request(exchange: Exchange, params: Json) -> Request:
    """A decision comes only from the client's own fields. The arguments may be a model's."""
    arguments, responses = _object(params, "arguments"), _object(params, "inputResponses")
    resuming = "requestState" in params
    conversation = string(params, "requestState") if resuming else string(arguments, "conversation", "")
    if conversation and not re.match(CONVERSATION_ID, conversation):
        raise BadArgument("A conversation's id has up to 128 letters, digits and -_.:")
    request = Request(exchange.asker(), conversation=conversation or None)
    if resuming:
        request.decisions = {key: elicitation.approves(response) for key, response in responses.items()}
    else:
        request.messages = [Message(role="user", text=string(arguments, "message"))]
    return request


def _tool(agent: Agent) -> Json:
    remembers = {"conversation": "An id of your choice. Calls with the same id continue one conversation."}
    return {
        "name": ASK,
        "description": agent.config.description or f"Asks the agent {agent.config.name}.",
        "inputSchema": object_schema({"message": MESSAGE}, remembers if agent.memory else None),
    }


def _info(agent: Agent) -> Json:
    return {"name": agent.config.name, "version": _VERSION}


def _text(text: str, error: bool) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": error}


def _object(parent: Json, key: str) -> Json:
    value = parent.get(key)
    return value if isinstance(value, dict) else {}
