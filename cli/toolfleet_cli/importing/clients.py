"""Finds the servers in the config of an editor or a desktop client."""

import json
import re
from collections.abc import Iterator
from glob import escape
from typing import Any
from urllib.parse import urlsplit

from toolfleet_api.config import Json
from toolfleet_cli.importing.entry import CannotImport, Entry

_URL_KEYS = ("url", "serverUrl", "httpUrl")
_UNDERSTOOD = {
    *("command", "args", "env", "cwd", "headers", "type", "transport", "disabled", "enabled", "disabledTools"),
    *("name", "description", "gallery", "version", "source", *_URL_KEYS),
}


def servers(config: Json) -> Iterator[tuple[str, Any]]:
    """Each name and its settings. Claude Code repeats a server for each project that uses it."""
    projects = config.get("projects")
    scopes = [config, config.get("mcp"), *(projects.values() if isinstance(projects, dict) else ())]
    keys = ("mcpServers", "servers", "mcp.servers", "context_servers")
    tables = [scope[key] for scope in scopes if isinstance(scope, dict) for key in keys if key in scope]
    if not tables:  # a plugin's .mcp.json has no wrapper
        tables = [{k: v for k, v in config.items() if isinstance(v, dict) and v.keys() & {"command", *_URL_KEYS}}]
    found = (item for table in tables if isinstance(table, dict) for item in table.items())
    yield from {json.dumps(item): item for item in found}.values()


def entry(name: str, settings: Any) -> Entry:
    if not isinstance(settings, dict):
        raise CannotImport("its settings are not an object.")
    found = Entry(name, env=_strings(settings, "env"), headers=_strings(settings, "headers"))
    url, command = next(filter(None, map(settings.get, _URL_KEYS)), None), settings.get("command")
    kind = str(settings.get("type") or settings.get("transport") or "").lower()
    if isinstance(command, str) and command.strip():
        found.words = [command.strip(), *map(text, _list(settings, "args"))]
    elif isinstance(url, str):
        found.url = url.strip()
        if kind == "sse" or (not kind and is_sse(found.url)):
            found.spec["transport"] = "sse"
    else:
        raise CannotImport("it has neither a command nor a url.")
    if settings.get("cwd"):
        found.spec["workingDir"] = text(settings["cwd"])
    if settings.get("disabled") is True or settings.get("enabled") is False:
        found.spec["suspend"] = True
        found.notes.append("It was disabled, so it is suspended.")
    if hidden := _list(settings, "disabledTools"):
        found.spec["tools"] = [{"name": escape(text(tool)), "enabled": False} for tool in hidden]
    if others := [key for key, value in settings.items() if key not in _UNDERSTOOD and value]:
        found.notes.append(f"Settings that do not carry over: {', '.join(others)}.")
    return found


def is_sse(url: str) -> bool:
    return bool(re.search(r"/sse/?$", urlsplit(url).path))


def text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _list(settings: Json, key: str) -> list[Any]:
    if not isinstance(found := settings.get(key) or [], list):
        raise CannotImport(f"{key} must be a list.")
    return found


def _strings(settings: Json, key: str) -> dict[str, str]:
    if not isinstance(found := settings.get(key) or {}, dict):
        raise CannotImport(f"{key} must be an object.")
    return {name: text(value) for name, value in found.items() if value is not None}
