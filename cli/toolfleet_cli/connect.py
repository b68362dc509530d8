"""`toolfleet connect`: the fleet's tools as one MCP server on stdio.

It relays plain JSON. The SDK's server would parse every tool and result into its own types, so that one odd tool would
spoil the list, and would take a second to start.
"""

import contextlib
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING

import msgspec

from toolfleet_agent.names import function_name
from toolfleet_api.config import Json
from toolfleet_cli import tools
from toolfleet_cli.call import call_tool
from toolfleet_cli.endpoint import Connection
from toolfleet_cli.fleet import Fleet
from toolfleet_cli.terminal import Failure, tell
from toolfleet_runtime import mcp
from toolfleet_runtime.mcp import RpcError

if TYPE_CHECKING:
    from toolfleet_agent import SearchIndex

Known = dict[str, tuple[str, Json]]  # each tool and its server, by the name that the client sees

MAX_IN_FLIGHT = 256
MATCHES = 10
CAPABILITIES = {"tools": {"listChanged": True}}
UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
SEARCH_TOOLS: list[Json] = [
    {
        "name": "search_tools",
        "description": "Finds tools for a task among many, and gives their names and schemas. Use it before call_tool.",
        "inputSchema": {
            "type": "object",
            "properties": {"query": {"type": "string", "description": "What you want to do, in plain words."}},
            "required": ["query"],
        },
        "annotations": {"readOnlyHint": True},
    },
    {
        "name": "call_tool",
        "description": "Calls a tool that search_tools found.",
        "inputSchema": {
            "type": "object",
            "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
            "required": ["name"],
        },
    },
]


class Request(msgspec.Struct):
    method: str = ""
    id: int | str | None = None
    params: Json | None = None


@dataclass
class Call:
    cancelled: bool = False
    connection: Connection | None = None


class Bridge:
    def __init__(self, fleet: Fleet, servers: Sequence[str], search: bool) -> None:
        self._fleet, self._servers, self._search = fleet, servers, search
        self._tools: Known | None = None
        self._index: tuple[Known, SearchIndex] | None = None
        self._calls: dict[object, Call] = {}
        self._listeners: dict[object, Json] = {}  # the parameters of each one's notifications
        self._listing, self._indexing, self._writing = threading.Lock(), threading.Lock(), threading.Lock()
        self._info = {"name": "toolfleet", "version": version("toolfleet")}

    def serve(self) -> None:
        threading.Thread(target=self._fleet.follow, args=(self._refresh,), daemon=True).start()
        for line in filter(bytes.strip, sys.stdin.buffer):
            try:
                self._receive(msgspec.json.decode(line, type=Request))
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                code = mcp.INVALID_REQUEST if isinstance(error, msgspec.ValidationError) else mcp.PARSE_ERROR
                self._write(RpcError(code, f"That is no JSON-RPC message: {error}").reply(None))

    def _receive(self, request: Request) -> None:
        params = request.params or {}
        if request.method == "notifications/cancelled" and isinstance(target := params.get("requestId"), int | str):
            self._listeners.pop(target, None)
            if call := self._calls.get(target):
                call.cancelled = True
                if call.connection:
                    call.connection.close()
        elif request.method == "notifications/initialized":
            self._listeners[None] = {}
        elif request.id is None or not request.method:
            return
        elif len(self._calls) >= MAX_IN_FLIGHT:
            self._write(RpcError(mcp.BUSY, f"{MAX_IN_FLIGHT} requests are in flight already.").reply(request.id))
        else:
            call = self._calls[request.id] = Call()
            threading.Thread(target=self._respond, args=(request, params, call), daemon=True).start()

    def _respond(self, request: Request, params: Json, call: Call) -> None:
        try:
            spoken = params.get("_meta", {}).get(mcp.VERSION_KEY)
            if spoken not in (None, mcp.MODERN):
                versions = {"supported": mcp.VERSIONS, "requested": spoken}
                raise RpcError(mcp.UNSUPPORTED_VERSION, f"Without a handshake, use {mcp.MODERN}.", versions)
            if request.method == "subscriptions/listen":
                self._subscribe(request.id, params)
                return
            result = self._answer(request.method, params, call, UNCACHED if spoken else {})
            reply = mcp.reply(request.id, {"resultType": "complete"} | result if spoken else result)
        except RpcError as error:
            reply = error.reply(request.id)
        except Failure as failure:
            reply = RpcError(mcp.INTERNAL_ERROR, failure.message).reply(request.id)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            reply = RpcError(mcp.INVALID_PARAMS, f"The parameters are not valid: {error!r}").reply(request.id)
        finally:
            self._calls.pop(request.id, None)
        if not call.cancelled:
            self._write(reply)

    def _answer(self, method: str, params: Json, call: Call, caching: Json) -> Json:
        if method == "initialize":
            agreed = mcp.negotiate(params.get("protocolVersion"))
            return {"protocolVersion": agreed, "capabilities": CAPABILITIES, "serverInfo": self._info}
        if method == "server/discover":
            meta = {mcp.SERVER_KEY: self._info}
            return {"supportedVersions": [mcp.MODERN], "capabilities": CAPABILITIES, "_meta": meta} | caching
        if method == "ping":
            return {}
        if method == "tools/list":
            return {"tools": SEARCH_TOOLS if self._search else _definitions(self._known())} | caching
        if method != "tools/call":
            raise RpcError(mcp.METHOD_NOT_FOUND, f"toolfleet connect offers tools only, not {method}.")
        name, arguments = params["name"], params.get("arguments") or {}
        if self._search and name == "search_tools":
            return _text_result(msgspec.json.encode(self._find(arguments["query"])).decode())
        if self._search and name == "call_tool":
            name, arguments = arguments["name"], arguments.get("arguments") or {}
        try:
            return self._call(name, arguments, params.get("_meta", {}), call)
        except Failure as failure:
            return _text_result(failure.message) | {"isError": True}

    def _call(self, name: str, arguments: Json, meta: Json, call: Call) -> Json:
        if not (found := self._known().get(name)):
            raise RpcError(mcp.INVALID_PARAMS, f"There is no tool {name}.")
        server, tool = found
        passed = {key: meta[key] for key in ("progressToken", "traceparent", "tracestate") if key in meta}
        params = {"name": tool["name"], "arguments": arguments, "_meta": passed}
        with self._fleet.connection("server", server) as call.connection:
            if call.cancelled:
                return {}
            answer = call_tool(call.connection, params, tool, lambda p: self._notify("progress", p))
        if "error" in answer:
            raise Failure(str(answer["error"].get("message")))
        return dict(answer["result"])

    def _find(self, query: str) -> list[Json]:
        known = self._known()
        with self._indexing:
            if known and not (self._index and self._index[0] is known):
                self._index = known, tools.index(list(known.values()))
            ranked = self._index[1].search(query, MATCHES) if known and self._index else []
        listed = list(known.items())
        return _definitions(dict(listed[position] for position, _ in ranked))

    def _known(self) -> Known:
        with self._listing:
            if self._tools is None:
                self._tools = self._read()
            return self._tools

    def _read(self) -> Known:
        found = tools.entries(self._fleet.tools(self._servers, partial=True))
        return {function_name(server, tool["name"]): (server, tool) for server, tool in found}

    def _refresh(self) -> None:
        try:
            latest = self._read()
        except Failure as failure:
            tell(f"Keeping the last list of tools. {failure.message}")
            return
        with self._listing:
            before = self._tools
            if latest == before:
                return
            self._tools = latest
        for params in list(self._listeners.values()) if before is not None and not self._search else []:
            self._notify("tools/list_changed", params)

    def _subscribe(self, request_id: object, params: Json) -> None:
        tag = {"_meta": {mcp.SUBSCRIPTION_KEY: request_id}}
        honoured = {"toolsListChanged": True} if params["notifications"].get("toolsListChanged") else {}
        self._notify("subscriptions/acknowledged", {"notifications": honoured} | tag)
        if honoured:
            self._listeners[request_id] = tag

    def _notify(self, event: str, params: Json) -> None:
        self._write(msgspec.json.encode({"jsonrpc": "2.0", "method": f"notifications/{event}", "params": params}))

    def _write(self, message: bytes) -> None:
        with self._writing, contextlib.suppress(BrokenPipeError):
            sys.stdout.buffer.write(message + b"\n")
            sys.stdout.buffer.flush()


def _definitions(known: Known) -> list[Json]:
    return [tool | {"name": name} for name, (_, tool) in known.items()]


def _text_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}]}
