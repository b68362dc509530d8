"""Reads one schema: its references, its parts and the values that it lists."""

import contextlib
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from toolfleet_api.compat.budget import Budget, Unsure
from toolfleet_api.compat.keywords import (
    ASSERTIONS,
    SINCE_2019,
    Schema,
)
from toolfleet_api.compat.wording import show
from toolfleet_api.config import Json, encode


class Document:
    """One schema, and the subschemas that its references name."""

    def __init__(self, root: Schema, budget: Budget) -> None:
        self._root, self._budget = root, budget
        self._before_2019 = isinstance(root, dict) and "/draft-0" in root.get("$schema", "")
        self._keywords = ASSERTIONS - SINCE_2019 if self._before_2019 else ASSERTIONS

    def assertions(self, schema: Schema) -> Json:
        """The keywords that can refuse a value."""
        if isinstance(schema, bool):
            return {} if schema else {"enum": []}
        self._budget.spend(1 + len(schema))
        if "$dynamicRef" in schema or "$recursiveRef" in schema:
            raise Unsure("it has a dynamic reference")
        if schema is not self._root and not schema.get("$id", "#").startswith("#"):
            raise Unsure("it has an $id below its root")
        if self._before_2019 and "$ref" in schema:
            return {"$ref": schema["$ref"]}
        return {keyword: value for keyword, value in schema.items() if keyword in self._keywords}

    def target(self, reference: str) -> Schema:
        if reference == "#" or reference.startswith("#/"):
            with contextlib.suppress(LookupError, ValueError, TypeError):
                node = self._root
                for step in unquote(reference).split("/")[1:]:
                    node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
                return node
        raise Unsure(f"$ref {show(reference)} is no path within it")

    def parts(self, schemas: Iterable[Schema]) -> list[Json]:
        """All that a value must satisfy, with `$ref` and `allOf` unfolded, and each choice as a part of its own."""
        parts: list[Json] = []
        queue, seen = list(schemas), set()
        for schema in queue:
            if id(schema) not in seen:
                seen.add(id(schema))
                part = self.assertions(schema)
                queue += part.pop("allOf", [])
                queue += [self.target(part.pop("$ref"))] if "$ref" in part else []
                parts += [{choice: part.pop(choice)} for choice in ("anyOf", "oneOf") if choice in part]
                parts.append(part)
                self._budget.spend(len(part.get("properties", ())) + len(part.get("required", ())))
        return parts

    def keyed(self, values: list[Any]) -> dict[object, Any]:
        """By a key that is equal for equal JSON values."""
        self._budget.spend(len(values) // 10)
        return {(encode(v) if isinstance(v, list | dict) else (v is True or v is False, v)): v for v in values}

    def values(self, parts: list[Json]) -> dict[object, Any] | None:
        """The only values allowed, if they are listed."""
        lists = [part["enum"] for part in parts if "enum" in part] + [[p["const"]] for p in parts if "const" in p]
        if not lists:
            return None
        first, *others = map(self.keyed, lists)
        return {key: value for key, value in first.items() if all(key in other for other in others)}
