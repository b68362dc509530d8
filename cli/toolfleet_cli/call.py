"""`toolfleet call`"""

import json
from collections.abc import Callable

import msgspec

from toolfleet_api.config import Json
from toolfleet_api.text import one_line
from toolfleet_cli.endpoint import Connection
from toolfleet_cli.files import read_text
from toolfleet_cli.fleet import Fleet
from toolfleet_cli.terminal import BadInput, Failure, show, show_json, suggest, tell, waiting
from toolfleet_runtime import mcp


def parse_arguments(text: str) -> Json:
    try:
        return msgspec.json.decode(read_text(text) if text == "-" else text, type=Json)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"""The arguments must be a JSON object, such as '{{"name": "value"}}': {error}""") from None


def call(fleet: Fleet, server: str, name: str, arguments: Json, as_json: bool) -> None:
    tools = {tool["name"]: tool for tool in fleet.reach(server)}
    if name not in tools:
        raise Failure(f"MCPServer {server} has no tool {name} that you may call.{suggest(name, list(tools))}")
    params = {"name": name, "arguments": arguments, "_meta": {"progressToken": 1}}
    with fleet.connection("server", server) as connection, waiting(lambda: f"Waiting for {name}"):
        answer = call_tool(connection, params, tools[name], _tell_progress)
    if "error" in answer:
        more = fleet.after_crash(server) if answer["error"].get("code") == mcp.LOST else ""
        raise Failure(f"{server}/{name}: {answer['error'].get('message')}{more}")
    result = answer["result"]
    if as_json:
        show_json(result)
    elif not result.get("isError"):
        show(_text(result).removesuffix("\n"))
    if result.get("isError"):
        raise Failure(f"{server}/{name}: {_text(result)}")


def call_tool(connection: Connection, params: Json, tool: Json, progress: Callable[[Json], None]) -> Json:
    """Either `{"result": ...}` or `{"error": ...}`."""
    headers, body = mcp.stateless_request("tools/call", params, tool.get("inputSchema"))
    for message in connection.messages(None, headers | {"accept": "application/json, text/event-stream"}, body):
        if message.get("method") == "notifications/progress":
            progress(message["params"])
        elif "error" in message:
            return {"error": message["error"]}
        elif "result" in message:
            if message["result"].get("resultType", "complete") != "complete":
                raise Failure("The tool asks for input, which only an MCP client at its gateway can give.")
            return {"result": message["result"]}
    raise Failure("The gateway broke off its answer; the call may have had an effect.")


def _tell_progress(report: Json) -> None:
    share = "/".join(str(report[key]) for key in ("progress", "total") if key in report)
    tell(one_line(f"[{share}] {report.get('message', '')}"))


def _text(result: Json) -> str:
    def part(block: Json) -> str:
        inner = block.get("resource", block)
        other = " ".join(str(inner[key]) for key in ("mimeType", "uri") if key in inner)
        return str(inner["text"]) if "text" in inner else f"[{block.get('type')} {other}; -o json shows all]"

    if not result.get("content") and "structuredContent" in result:
        return json.dumps(result["structuredContent"], indent=2, ensure_ascii=False)
    return "\n".join(map(part, result.get("content") or []))
