"""Turns a tool's JSON Schema into one that every provider accepts. The gateway still checks against the original."""

from typing import Any, Literal

from toolfleet_agent.messages import to_json
from toolfleet_api.config import Json

Provider = Literal["openai", "anthropic"]
_Fields = tuple[Json, list[str]]  # properties, and the required names

MAX_TOOLS = 128  # OpenAI's limit for one request
_NOT_AT_ROOT = ("allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else", "$ref")
_MAPS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_SCHEMAS = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "contains"),
    *("additionalProperties", "additionalItems", "propertyNames", "unevaluatedProperties", "unevaluatedItems"),
)
_MOVED = "toolfleet_root"  # the entry of `$defs` for parts of the root that a `$ref` points into
_INTO_MOVED = f"$defs/{_MOVED}/"


def definition(provider: Provider, name: str, description: str, schema: Json) -> Json:
    if provider == "anthropic":
        return {"name": name, "description": description, "input_schema": schema}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def portable(schema: object) -> tuple[Json, str]:
    """A plain object schema, and in words what it can no longer say."""
    try:
        return _portable(_tidy(schema) if isinstance(schema, dict) else {})
    except (RecursionError, TypeError, AttributeError, LookupError, ValueError):
        # One malformed schema would make the provider refuse every request.
        return {"type": "object", "properties": {}}, f"The arguments must match this JSON Schema: {to_json(schema)}"


def _portable(root: Json) -> tuple[Json, str]:
    properties, required = _fields(root, root, {})
    plain = {key: value for key, value in root.items() if key not in (*_NOT_AT_ROOT, "required")}
    plain |= {"type": "object", "properties": properties} | ({"required": required} if required else {})
    rules = {key: root[key] for key in _NOT_AT_ROOT if key in root}
    if not rules:
        return plain, ""
    if f'"#/{_INTO_MOVED}' in to_json(root):
        plain["$defs"] = plain.get("$defs", {}) | {_MOVED: rules}
    return plain, f"The arguments must also match this JSON Schema: {to_json(rules)}"


def _fields(schema: Any, root: Json, seen: dict[int, _Fields]) -> _Fields:
    """Every property that any branch has, and those that all branches require."""
    if not isinstance(schema, dict):
        return {}, []
    if id(schema) in seen:
        return seen[id(schema)]
    seen[id(schema)] = {}, []  # what a cycle finds
    own = schema.get("required")
    properties, required = dict(schema.get("properties") or {}), list(own) if isinstance(own, list) else []
    for part in (*schema.get("allOf", ()), _target(schema.get("$ref"), root)):
        more, needed = _fields(part, root, seen)
        properties |= {name: _joined("allOf", [properties.get(name), value]) for name, value in more.items()}
        required += needed
    for choice in (schema.get("anyOf"), schema.get("oneOf"), [schema.get("then"), schema.get("else")]):
        branches = [_fields(branch, root, seen) for branch in choice or ()]
        for name in dict.fromkeys(name for more, _ in branches for name in more):
            properties.setdefault(name, _joined("anyOf", [more.get(name) for more, _ in branches]))
        required += [name for _, needed in branches[:1] for name in needed if all(name in n for _, n in branches)]
    seen[id(schema)] = properties, list(dict.fromkeys(required))
    return seen[id(schema)]


def _joined(keyword: str, schemas: list[Any]) -> Any:
    distinct = list({to_json(schema): schema for schema in schemas if schema is not None}.values())
    return distinct[0] if len(distinct) == 1 else {keyword: distinct}


def _target(reference: str | None, root: Json) -> Any:
    if not reference or not reference.startswith("#/"):
        return None
    node: Any = root
    for key in reference[2:].removeprefix(_INTO_MOVED).split("/"):
        node = node[int(key) if isinstance(node, list) else key.replace("~1", "/").replace("~0", "~")]
    return node


def _tidy(schema: Any) -> Any:
    """Rewrites, at every depth, the legal spellings that providers refuse."""
    if isinstance(schema, list):
        return [_tidy(item) for item in schema]
    if not isinstance(schema, dict):
        return {} if schema is True else schema
    tidy = {key: value for key, value in schema.items() if key != "$schema"}
    for key in tidy.keys() & _MAPS:
        tidy[key] = {name: _tidy(value) for name, value in (tidy[key] or {}).items()}
    for key in tidy.keys() & _SCHEMAS:
        tidy[key] = _tidy(tidy[key])
    if isinstance(tidy.get("items"), list):  # a tuple before draft 2020-12
        tidy["prefixItems"], tidy["items"] = tidy["items"], tidy.pop("additionalItems", {})
    if "array" in (kind if isinstance(kind := tidy.get("type"), list) else [kind]):
        tidy.setdefault("items", {})
    if not isinstance(tidy.get("required", []), list):  # draft 3's `required: true`
        del tidy["required"]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(tidy.get(exclusive), bool) and tidy.pop(exclusive) and bound in tidy:  # draft 4
            tidy[exclusive] = tidy.pop(bound)
    reference = tidy.get("$ref", "")
    if reference.startswith("#/") and reference.split("/")[1] in _NOT_AT_ROOT:
        tidy["$ref"] = f"#/{_INTO_MOVED}{reference[2:]}"
    return tidy
