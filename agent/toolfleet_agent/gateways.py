"""MCP requests to a server's gateway: stateless, or in the conversation's session where the server wants one."""

import asyncio
import contextlib
from itertools import count

import msgspec

from toolfleet_agent.peers import Answer, Lost, Peers, Unreachable
from toolfleet_agent.tools import Origin
from toolfleet_api.config import Json, ServerTools
from toolfleet_runtime import mcp, tracing

_HELLO = {"protocolVersion": mcp.LEGACY[0], "capabilities": {}, "clientInfo": {"name": "toolfleet", "version": "1"}}
_FAREWELL = 1  # seconds to spend on ending sessions; a gateway also drops idle ones by itself
_ids = count(1)


async def request(
    peers: Peers, server: ServerTools, method: str, params: Json, origin: Origin, schema: object = None
) -> Json:
    """The result. Every failure is an `RpcError`."""
    if traceparent := tracing.traceparent():
        params = params | {"_meta": {"traceparent": traceparent}}
    try:
        if server.sessions:
            return await _in_session(peers, server.url, method, params, origin)
        return _result(await peers.request(server.url, *mcp.stateless_request(method, params, schema), origin.user))
    except Unreachable as error:
        raise mcp.RpcError(mcp.UNAVAILABLE, f"The server {server.name} cannot be reached: {error}") from None
    except Lost as error:
        message = f"The server {server.name} did not answer: {error}. The call may have taken effect."
        raise mcp.RpcError(mcp.LOST, message) from None


def _result(answer: Answer) -> Json:
    result, error = answer.body.get("result"), answer.body.get("error")
    if isinstance(result, dict):
        return result
    if isinstance(error, dict) and isinstance(error.get("code"), int):
        raise mcp.RpcError(error["code"], str(error.get("message")))
    raise Lost(f"HTTP {answer.status} without an MCP result")


async def _in_session(peers: Peers, url: str, method: str, params: Json, origin: Origin) -> Json:
    async def send(session: str) -> Json:
        return _result(await _post(peers, url, {"id": next(_ids), "method": method, "params": params}, session, origin))

    session = await _session(peers, url, origin)
    try:
        return await send(session)
    except mcp.RpcError as error:
        if error.code != mcp.NO_SESSION:
            raise
    return await send(await _session(peers, url, origin, ended=session))


async def _session(peers: Peers, url: str, origin: Origin, ended: str | None = None) -> str:
    async with origin.opening.setdefault(url, asyncio.Lock()):  # parallel calls share one session
        if origin.sessions.get(url, ended) == ended:
            answer = await _post(peers, url, {"id": 0, "method": "initialize", "params": _HELLO}, None, origin)
            _result(answer)
            origin.sessions[url] = answer.session or ""
            await _post(peers, url, {"method": "notifications/initialized"}, answer.session, origin)
        return origin.sessions[url]


async def _post(peers: Peers, url: str, message: Json, session: str | None, origin: Origin) -> Answer:
    return await peers.request(url, _headers(session), msgspec.json.encode({"jsonrpc": "2.0", **message}), origin.user)


def _headers(session: str | None) -> dict[str, str]:
    headers = {"content-type": "application/json", "accept": "application/json", "mcp-protocol-version": mcp.LEGACY[0]}
    return headers | ({"mcp-session-id": session} if session else {})


async def end_sessions(peers: Peers, origin: Origin) -> None:
    if not origin.sessions:
        return
    ends = (peers.request(url, _headers(id), b"", origin.user, verb="DELETE") for url, id in origin.sessions.items())
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_FAREWELL):
            await asyncio.gather(*ends, return_exceptions=True)
