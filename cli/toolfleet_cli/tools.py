"""`toolfleet tools` and `search`"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from toolfleet_api.config import Json
from toolfleet_api.text import one_line
from toolfleet_cli.fleet import Fleet, Survey
from toolfleet_cli.terminal import BadInput, Failure, show_json, show_table, tell, waiting

if TYPE_CHECKING:
    from toolfleet_agent import SearchIndex

Entries = list[tuple[str, Json]]  # a server's name, and one of its tools


def entries(by_server: dict[str, list[Json]]) -> Entries:
    return [(server, tool) for server, tools in sorted(by_server.items()) for tool in tools]


def list_tools(fleet: Fleet, server: str | None, as_json: bool) -> None:
    survey = fleet.survey([server] if server else [])
    _show_entries(fleet, survey, entries(survey.tools), as_json)
    if survey.failed:
        raise Failure("Some servers did not start, so the list is incomplete.")


def search(fleet: Fleet, query: str, limit: int, as_json: bool) -> None:
    if not query.strip():
        raise BadInput("The query is empty. To see every tool, use `toolfleet tools`.")
    survey = fleet.survey()
    found = entries(survey.tools)
    ranked = index(found).search(query, limit) if found else []
    scored = [(found[at][0], found[at][1] | {"score": round(score, 4)}) for at, score in ranked]
    _show_entries(fleet, survey, scored, as_json)


def index(found: Entries) -> "SearchIndex":
    from toolfleet_agent import SearchIndex

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "toolfleet")
    with waiting(lambda: f"Indexing {len(found)} tools; the first time, this downloads a model"):
        built = SearchIndex(found, cache=cache / "vectors")
    if built.problem:
        tell(built.problem)
    return built


def _show_entries(fleet: Fleet, survey: Survey, found: Entries, as_json: bool) -> None:
    if not found:
        tell(f"No tools found in {fleet.place()}.")
    marked = [(server, tool, _held(tool, survey.held.get(server, []))) for server, tool in found]
    if as_json:
        # The server's name comes first, and no key of a tool replaces it.
        show_json([{"server": s} | tool | {"server": s} | ({"held": held} if held else {}) for s, tool, held in marked])
    elif found:
        show_table(["SERVER", "TOOL", "ARGUMENTS", "DESCRIPTION"], [_row(*entry) for entry in marked])


def _held(tool: Json, changes: list[str]) -> list[str]:
    subject = f"{tool['name']}: "
    return [change.removeprefix(subject) for change in changes if change.startswith(subject)]


def _row(server: str, tool: Json, held: list[str]) -> list[str]:
    mark = f"[held: {'; '.join(held)}] " if held else ""
    return [server, tool["name"], _signature(tool), f"{mark}{tool.get('description') or ''}"]


def _signature(tool: Json) -> str:
    """Required arguments come first, since the end may be cut off."""
    try:
        required = dict.fromkeys(tool["inputSchema"].get("required", ()))
        optional = [f"[{name}]" for name in tool["inputSchema"].get("properties", ()) if name not in required]
        return one_line(" ".join([*required, *optional]), 36)
    except (KeyError, TypeError, AttributeError):
        return ""
