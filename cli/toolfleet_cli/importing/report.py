"""Imports each server of a file, and prints the manifests and what did not carry over."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import yaml

from toolfleet_api.config import Json
from toolfleet_api.server import MCPServer
from toolfleet_api.text import one_line
from toolfleet_api.workload import API_VERSION
from toolfleet_cli.files import label, read_json
from toolfleet_cli.importing import clients, listings, runners
from toolfleet_cli.importing.conversion import Conversion
from toolfleet_cli.importing.entry import CannotImport, Entry
from toolfleet_cli.importing.naming import Names
from toolfleet_cli.manifests import validate
from toolfleet_cli.terminal import Failure, show, show_json, tell

MAX_VALUE = 131_072  # the most that Linux passes in one argument or variable


@dataclass
class Imported:
    name: str
    objects: list[Json]
    notes: list[str]


class _Dumper(yaml.SafeDumper):
    """Quotes what Kubernetes' YAML reader alone would take for a boolean or a number."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"[yYnN]$|[-+.]?\d[-+.\w]*$"), None)


def import_file(path: str, namespace: str | None, with_secrets: bool, as_json: bool) -> None:
    results = import_document(read_json(path), namespace, with_secrets)
    if not results:
        raise Failure(f"{label(path)} has no servers: expected `mcpServers`, `servers`, or a server.json.")
    for result in results:
        tell("\n  ".join([f"{one_line(result.name)}:", *result.notes]) if result.notes else f"{result.name}: imported.")
    done = [result for result in results if result.objects]
    if not done:
        raise Failure("No server could be imported.")
    if as_json:
        show_json({"apiVersion": "v1", "kind": "List", "items": [item for result in done for item in result.objects]})
    else:
        show("---\n".join(map(_as_yaml, done)), end="")
    tell(f"Imported {len(done)} of {len(results)} servers.")


def import_document(document: Any, namespace: str | None, with_secrets: bool) -> list[Imported]:
    read: Callable[[str, Any], Entry] = listings.entry
    if not (found := listings.servers(document)) and isinstance(document, dict):
        found, read = list(clients.servers(document)), clients.entry
    names, results = Names([name for name, _ in found]), []
    for original, settings in found:
        try:
            results.append(_imported(read(original, settings), names, namespace, with_secrets))
        except (CannotImport, Failure) as error:
            results.append(Imported(original, [], [one_line(f"Left out: {error}", 500)]))
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
            results.append(Imported(original, [], ["Left out: one of its fields is missing or has the wrong form."]))
    return results


def _imported(entry: Entry, names: Names, namespace: str | None, with_secrets: bool) -> Imported:
    if any(len(value) > MAX_VALUE for value in (*entry.words, *entry.env.values(), *entry.headers.values())):
        raise CannotImport(f"one of its values has more than {MAX_VALUE:,} characters.")
    if not entry.url:
        runners.understand(entry)
    name, place = names.take(entry), {"namespace": namespace} if namespace else {}
    conversion = Conversion(entry, name, with_secrets)
    server = {
        "apiVersion": API_VERSION,
        "kind": "MCPServer",
        "metadata": {"name": name} | place,
        "spec": conversion.spec(),
    }
    validate(MCPServer, server, "")
    notes = [f"Renamed from {entry.name}."] * (name != entry.name) + conversion.notes
    known = {key: value for key, value in conversion.secrets.items() if value is not None}
    objects: list[Json] = [server]
    if known and with_secrets:
        metadata = {"name": conversion.secret_name} | place
        objects.insert(0, {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": known})
    if missing := [key for key in conversion.secrets if not (with_secrets and key in known)]:
        hint = " --with-secrets prints the values that the file has." * bool(known and not with_secrets)
        notes.append(f"Secret {conversion.secret_name} needs the keys {', '.join(missing)}.{hint}")
    return Imported(name, objects, [one_line(note, 500) for note in dict.fromkeys(notes)])


def _as_yaml(result: Imported) -> str:
    # Escaped, text stays inert in a terminal and still means the same.
    comments = "".join(f"# {''.join(filter(str.isprintable, note))}\n" for note in result.notes)
    readable = json.dumps(result.objects, ensure_ascii=False).isprintable()
    return comments + yaml.dump_all(result.objects, Dumper=_Dumper, sort_keys=False, allow_unicode=readable, width=1000)
