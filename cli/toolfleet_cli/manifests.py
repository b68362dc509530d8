"""Reads manifests as `kubectl apply -f` would, and checks them as the API server would."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from toolfleet_api.agent import Agent
from toolfleet_api.config import Json
from toolfleet_api.grants import Resource
from toolfleet_api.names import GROUP
from toolfleet_api.server import MCPServer
from toolfleet_api.workload import Ref
from toolfleet_cli.files import label, read_json, read_text
from toolfleet_cli.terminal import Failure

MAX_VALUES = 1_000_000  # in one document, with its aliases expanded
SUFFIXES = (".yaml", ".yml", ".json")
_WORDING = {"extra_forbidden": "no such field", "string_type": "must be a string; put it in quotes"}
M = TypeVar("M", bound=BaseModel)


@dataclass
class Manifests:
    resources: dict[tuple[str, Ref], Resource] = field(default_factory=dict)  # by role and name
    data: dict[tuple[str, Ref], dict[str, bytes]] = field(default_factory=dict)  # Secrets and ConfigMaps, by kind
    homes: dict[tuple[str, Ref], Path] = field(default_factory=dict)  # the directory of each resource's file


class _Loader(yaml.SafeLoader):
    """Like Kubernetes, it leaves dates, `12:30` and `=` as text, and refuses a repeated key."""

    yaml_implicit_resolvers = {
        first: [
            (tag, re.compile(f"(?!.*:)(?:{pattern.pattern})", pattern.flags))
            for tag, pattern in resolvers
            if not tag.endswith((":timestamp", ":value"))
        ]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return node


def files(paths: Sequence[str]) -> list[str]:
    def inside(directory: str) -> list[str]:
        found = Path(directory).iterdir()
        return sorted(str(file) for file in found if file.suffix in SUFFIXES and not file.name.startswith("."))

    return list(dict.fromkeys(file for path in paths for file in (inside(path) if Path(path).is_dir() else [path])))


def load(paths: Sequence[str], namespace: str) -> Manifests:
    manifests = Manifests()
    for path in files(paths):
        try:
            for document in _objects(_documents(path), path):
                _add(manifests, document, path, namespace)
        except RecursionError:
            raise Failure(f"{label(path)} nests too deeply.") from None
    if not manifests.resources:
        raise Failure(f"There is no MCPServer or Agent in {', '.join(map(label, paths))}.")
    return manifests


def validate(model: type[M], document: Json, subject: str) -> M:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, f['loc']))}: {_WORDING.get(f['type'], f['msg'])}" for f in error.errors()[:10]]
        raise Failure(subject + "; ".join(faults).replace("Value error, ", "")) from None


def _documents(path: str) -> list[Any]:
    if path.endswith(".json"):
        return [read_json(path)]
    try:
        return list(yaml.load_all(read_text(path), _Loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = re.sub(r"(alias|anchor|tag|handle) ['\"].*", r"\1", str(error.problem))  # an unquoted password
        raise Failure(f"{label(path)}, line {line}, is not valid YAML: {problem}.") from None
    except yaml.YAMLError as error:
        raise Failure(f"{label(path)} is not valid YAML: {str(error).splitlines()[0]}.") from None
    except (ValueError, LookupError, AttributeError):
        raise Failure(f"{label(path)} has a value that does not fit its YAML type; put it in quotes.") from None


def _objects(documents: list[Any], path: str) -> Iterator[Json]:
    for document in documents:
        if isinstance(document, dict) and document.get("kind") == "List":
            yield from _objects(list(document.get("items") or []), path)
        elif isinstance(document, dict) and isinstance(document.get("kind"), str):
            yield _pruned(document, iter(range(MAX_VALUES)), path)
        elif isinstance(document, dict) and document.keys() & {"mcpServers", "servers", "packages", "remotes"}:
            raise Failure(f"{label(path)} is an MCP config. Make manifests of it with `toolfleet import {path}`.")
        elif document is not None:
            raise Failure(f"{label(path)} has a document without a `kind`.")


def _pruned(value: Any, allowance: Iterator[int], path: str, free_form: bool = False) -> Any:
    """Without its null fields, which the API server drops too."""
    if next(allowance, None) is None:
        raise Failure(f"{label(path)} has a document of more than {MAX_VALUES:,} values.")
    if isinstance(value, list):
        return [_pruned(item, allowance, path, free_form) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        str(key): _pruned(item, allowance, path, free_form or key in ("arguments", "parameters"))
        for key, item in value.items()
        if item is not None or free_form
    }


def _add(manifests: Manifests, document: Json, path: str, namespace: str) -> None:
    kind, metadata = document["kind"], document.get("metadata")
    if kind not in ("MCPServer", "Agent", "Secret", "ConfigMap") and GROUP not in str(document.get("apiVersion")):
        return
    if not isinstance(metadata, dict) or "name" not in metadata:
        raise Failure(f"{label(path)}: a document of kind {kind} has no metadata.name.")
    metadata.setdefault("namespace", namespace)
    subject = f"{label(path)}: {kind} {metadata['name']}: "
    if kind in ("Secret", "ConfigMap"):
        manifests.data[kind, Ref(str(metadata["namespace"]), str(metadata["name"]))] = _data(document, subject)
        return
    resource = validate(Agent, document, subject) if kind == "Agent" else validate(MCPServer, document, subject)
    key = (resource.role, resource.ref)
    if key in manifests.resources:
        raise Failure(f"{subject}it is defined twice.")
    manifests.resources[key] = resource
    manifests.homes[key] = Path(path).absolute().parent if Path(path).is_file() else Path.cwd()


def _data(document: Json, subject: str) -> dict[str, bytes]:
    encoded, plain = ("data", "stringData") if document["kind"] == "Secret" else ("binaryData", "data")
    try:
        decoded = {k: base64.b64decode("".join(v.split()), validate=True) for k, v in document.get(encoded, {}).items()}
        return decoded | {key: value.encode() for key, value in document.get(plain, {}).items()}
    except (ValueError, AttributeError):
        raise Failure(f"{subject}each value must be a string in quotes, and in base64 under `{encoded}`.") from None
