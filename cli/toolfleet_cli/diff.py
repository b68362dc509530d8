"""`toolfleet diff`"""

import sys
from dataclasses import asdict

from toolfleet_api.compat import breaking
from toolfleet_api.config import Json
from toolfleet_cli.files import label, read_json
from toolfleet_cli.terminal import BadInput, Failure, show, show_json


def diff(old: str, new: str, pin_descriptions: bool, as_json: bool) -> None:
    try:
        before, after = _read_tools(old), _read_tools(new)
    except Failure as failure:
        raise BadInput(failure.message) from None  # 1 is a verdict
    changes = breaking(before, after, pin_descriptions=pin_descriptions)
    if as_json:
        show_json({"compatible": not changes, "changes": list(map(asdict, changes))})
    else:
        show("\n".join(map(str, changes)) or "No change could break a caller.")
    sys.exit(1 if changes else 0)


def _read_tools(path: str) -> list[Json]:
    """From a registry's `tools.json`, an answer to `tools/list`, or `toolfleet tools -o json`."""
    found = read_json(path)
    for key in ("result", "tools"):
        found = found.get(key, found) if isinstance(found, dict) else found
    if not isinstance(found, list):
        raise Failure(f'{label(path)} must hold {{"tools": [...]}}, or a list of tools.')
    tools: dict[str, Json] = {}
    for number, tool in enumerate(found, 1):
        if not (isinstance(tool, dict) and isinstance(tool.get("name"), str) and "inputSchema" in tool):
            raise Failure(f"{label(path)}: tool {number} needs a name and an inputSchema.")
        if tool["name"] in tools:
            raise Failure(f"{label(path)} has two tools named {tool['name']}; compare one server at a time.")
        tools[tool["name"]] = {key: value for key, value in tool.items() if key not in ("server", "held")}
    return list(tools.values())
