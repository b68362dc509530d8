"""What the keywords of JSON Schema say about a value."""

import math
from collections.abc import Iterator
from typing import Any

from toolfleet_api.config import Json

Schema = Any  # as a server wrote it, so possibly malformed

SCHEMA_MAPS = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
SCHEMAS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems", "contains"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties", "unevaluatedItems"),
}
# Keywords that pass only unchanged. Those of a group act together; the first says to which type they apply.
OPAQUE: list[tuple[str | None, tuple[str, ...]]] = [
    (None, ("not",)),
    (None, ("if", "then", "else")),
    (None, ("format",)),
    ("string", ("pattern",)),
    ("string", ("contentEncoding", "contentMediaType")),
    ("array", ("contains", "minContains", "maxContains")),
    ("object", ("patternProperties",)),
    ("object", ("propertyNames",)),
    ("object", ("dependencies", "dependentRequired", "dependentSchemas")),
]
TUPLE = ("prefixItems", "items", "additionalItems")
SIZES = {"string": "Length", "array": "Items", "object": "Properties"}
ASSERTIONS = {
    *SCHEMA_MAPS,
    *SCHEMAS,
    *(keyword for _, group in OPAQUE for keyword in group),
    *(end + size for end in ("min", "max") for size in SIZES.values()),
    *("$ref", "type", "enum", "const", "required", "uniqueItems", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}
SINCE_2019 = {
    *("prefixItems", "minContains", "maxContains", "dependentRequired", "dependentSchemas"),
    *("unevaluatedProperties", "unevaluatedItems"),
}
INVITE_UNLISTED = {
    *("additionalProperties", "patternProperties", "unevaluatedProperties", "propertyNames", "minProperties"),
    *("if", "not", "dependencies", "dependentRequired", "dependentSchemas"),
}
# No two overlap: "number" stands for the numbers that are not integers.
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_TYPE_OF = dict(zip((str, int, float, bool, list, dict, type(None)), _TYPES, strict=True))


def type_of(value: object) -> str:
    return "integer" if isinstance(value, float) and value.is_integer() else _TYPE_OF[type(value)]


def types(parts: list[Json]) -> list[str]:
    allowed = set(_TYPES)
    for part in parts:
        if "type" in part:
            named = {part["type"]} if isinstance(part["type"], str) else set(part["type"])
            if not named <= set(_TYPES):
                raise ValueError
            allowed &= named | ({"integer"} if "number" in named else set())
    return [name for name in _TYPES if name in allowed]


def property_of(part: Json, name: str) -> Schema:
    return part.get("properties", {}).get(name, part.get("additionalProperties", True))


def is_tuple(part: Json) -> bool:
    return "prefixItems" in part or isinstance(part.get("items"), list)


def bounds(parts: list[Json], kind: str, end: str) -> Iterator[tuple[tuple[float, bool], str]]:
    """Each bound at the `min` or `max` end, as a key that is greater the tighter it is, and in words."""
    sign = 1 if end == "min" else -1
    keywords = [end + SIZES[kind]] if kind in SIZES else [f"{end}imum", f"exclusive{end.title()}imum"]
    for part in parts:
        for keyword in keywords:
            value = part.get(keyword)
            if value is not None and not isinstance(value, bool):
                # Draft 4 writes `exclusiveMinimum: true` beside `minimum`.
                exclusive = keyword.startswith("exclusive") or (len(keywords) > 1 and part.get(keywords[1]) is True)
                key = (sign * (value + 0), exclusive)
                if kind == "integer":
                    key = (math.floor(key[0]) + 1 if exclusive else math.ceil(key[0]), False)
                yield key, f"{keyword} {value}"


def divides(new: Json, old: list[Json]) -> bool:
    """Whether `multipleOf` is absent, or follows from an old one. Only integers divide exactly."""
    step = new.get("multipleOf")
    steps = [part.get("multipleOf") for part in old]
    return step is None or (isinstance(step, int) and any(isinstance(s, int) and s % step == 0 for s in steps))
