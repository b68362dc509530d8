"""Reads a `server.json` of the MCP registry, as the command line or URL that a client would make of it."""

import re
from typing import Any
from urllib.parse import urlsplit

from pydantic.alias_generators import to_camel

from toolfleet_api.config import Json
from toolfleet_cli.importing.clients import text
from toolfleet_cli.importing.entry import CannotImport, Entry
from toolfleet_cli.importing.placeholders import placeholder

_RUNNERS = {"pypi": ["uvx"], "npm": ["npx"], "oci": ["docker", "run"]}


def servers(document: Any) -> list[tuple[str, Json]]:
    """One listing, or a page of the registry's API."""
    page = document.get("servers") if isinstance(document, dict) else document
    items = [item for item in (page if isinstance(page, list) else [document]) if isinstance(item, dict)]
    listings = [item["server"] if isinstance(item.get("server"), dict) else item for item in items]
    found = [item for item in listings if isinstance(item.get("name"), str) and item.keys() & {"packages", "remotes"}]
    return [(item["name"].rpartition("/")[2], item) for item in found]


def entry(name: str, listing: Json) -> Entry:
    found, listing = Entry(name), _camel(listing)
    packages = [package for package in listing.get("packages") or [] if package.get("registryType") in _RUNNERS]
    on_stdio = [package for package in packages if package.get("transport", {}).get("type", "stdio") == "stdio"]
    remotes = sorted(listing.get("remotes") or [], key=lambda remote: _transport(remote) == "sse")
    if on_stdio or (packages and not remotes):
        _package(found, (on_stdio or packages)[0])
    elif remotes:
        found.url = _value(found, remotes[0] | {"value": remotes[0]["url"]}, "url")
        found.headers = _settings(found, remotes[0].get("headers"))
        found.spec |= {"transport": "sse"} if _transport(remotes[0]) == "sse" else {}
    else:
        raise CannotImport("it has no PyPI, npm or OCI package, and no remote.")
    if len(listing.get("packages") or []) + len(remotes) > 1:
        found.notes.append("The listing has several ways to run it; the first that fits was taken.")
    return found


def _camel(value: Any) -> Any:
    """Listings from before September 2025 use snake_case."""
    if isinstance(value, list):
        return list(map(_camel, value))
    if not isinstance(value, dict):
        return value
    return {
        to_camel(key): {name: _camel(v) for name, v in item.items()} if key == "variables" else _camel(item)
        for key, item in value.items()
    }


def _transport(remote: Json) -> str:
    return str(remote.get("type") or remote.get("transportType"))


def _package(found: Entry, package: Json) -> None:
    kind, name, version = package["registryType"], package["identifier"], package.get("version")
    host = urlsplit(package.get("registryBaseUrl", "")).hostname
    found.env = _settings(found, package.get("environmentVariables"))
    options = _arguments(found, package.get("runtimeArguments"))
    if kind == "oci":
        name = name if host in ("docker.io", None) or name.startswith(f"{host}/") else f"{host}/{name}"
        name += f":{version}" if version and not re.search(r"[:@][^/]*$", name) else ""
        options = [word for word in options if word != "run"] + [f"--env={variable}" for variable in found.env]
    else:
        found.notes += [f"It comes from {host}; if that index is private, set it in the chart."] if host else []
        name += f"{'==' if kind == 'pypi' else '@'}{version}" if version not in (None, "", "latest") else ""
    found.words = [*_RUNNERS[kind], *options, name, *_arguments(found, package.get("packageArguments"))]
    if (transport := package.get("transport", {})).get("type", "stdio") != "stdio":
        if not (address := re.fullmatch(r"https?://[^/]*:(\d+)(/\S*)?", transport.get("url", ""))):
            raise CannotImport("it speaks HTTP on a port that the listing leaves open; write its manifest by hand.")
        speaks = "sse" if transport["type"] == "sse" else "http"
        found.spec |= {"transport": speaks, "port": int(address[1]), "path": address[2] or "/"}


def _settings(found: Entry, inputs: list[Json] | None) -> dict[str, str]:
    values = {given["name"]: _value(found, given, given["name"]) for given in inputs or []}
    if unset := [name for name, value in values.items() if value is None]:
        found.notes.append(f"Optional settings that are left unset: {', '.join(unset)}.")
    return {name: value for name, value in values.items() if value is not None}


def _arguments(found: Entry, inputs: list[Json] | None) -> list[str]:
    words = []
    for given in inputs or []:
        flag = given.get("name") if given.get("type") == "named" else None
        value = _value(found, given, given.get("valueHint") or flag or "argument")
        if flag and given.get("format") == "boolean":
            words += [flag] if value not in (None, "false") else []
        elif value is not None:
            words += [flag, value] if flag else [value]
    return words


def _value(found: Entry, given: Json, name: str) -> str | None:
    """What the user must supply becomes a placeholder."""

    def variable(match: re.Match[str]) -> str:
        inner = given.get("variables", {}).get(match[1])
        if inner is None:
            return placeholder(match[1]) if given.get("isSecret") else match[0]
        return _value(found, inner | {"isRequired": True}, match[1]) or ""

    value = given.get("value", given.get("default"))
    if value is None:
        return placeholder(name) if given.get("isRequired") else None
    filled = re.sub(r"\$?\{([-\w]+)\}", variable, text(value))
    if given.get("isSecret") and "${" not in filled:
        found.secret.add(filled)
    return filled
