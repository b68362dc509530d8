"""Checks manifests as the API server would."""

import base64
import functools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from toolfleet_api.agent import Agent
from toolfleet_api.config import Json
from toolfleet_api.grants import Resource
from toolfleet_api.names import GROUP, Ref
from toolfleet_api.server import MCPServer
from toolfleet_cli.files import label
from toolfleet_cli.terminal import Failure

MAX_VALUES = 1_000_000  # in one document, with its aliases expanded
_WORDING = {"extra_forbidden": "no such field", "string_type": "must be a string; put it in quotes"}
M = TypeVar("M", bound=BaseModel)
Key = tuple[str, Ref]  # a role, and a name


@dataclass
class Manifests:
    resources: dict[Key, Resource] = field(default_factory=dict)
    data: dict[tuple[str, Ref], dict[str, bytes]] = field(default_factory=dict)  # Secrets and ConfigMaps, by kind
    homes: dict[Key, Path] = field(default_factory=dict)  # the directory of each resource's file

    def add(self, documents: list[Any], path: str, namespace: str) -> None:
        for document in _objects(documents, path):
            _add(self, document, path, namespace)

    @functools.cached_property
    def homonyms(self) -> Counter[str]:
        """How many namespaces have each name."""
        return Counter(ref.name for ref in {ref for _, ref in self.resources})


def key_of(resource: Resource) -> Key:
    return resource.role, resource.ref


def validate(model: type[M], document: Json, subject: str) -> M:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise Failure(subject + "; ".join(map(_fault, error.errors()[:10]))) from None


def _fault(error: Mapping[str, Any]) -> str:
    where = ".".join(map(str, error["loc"]))
    if (where, error["type"]) == ("metadata.name", "string_pattern_mismatch"):
        return f"{where}: use up to 50 of a-z, 0-9 and -, with a letter first and no - last"
    return f"{where}: {_WORDING.get(error['type'], error['msg']).removeprefix('Value error, ')}"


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
    if (key := key_of(resource)) in manifests.resources:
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
