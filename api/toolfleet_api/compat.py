"""Finds the changes between two lists of tools that could break a caller.

A change passes only when it is shown to be safe: arguments that were valid stay valid, none is removed, and the
output is the same. There is one allowance. Where an object lists its properties and is silent about others, callers
are taken to send only the listed ones, so it may gain an optional one.

`jsonschema_rs` can decide containment too, but it cannot make that allowance, name the cause or limit its work.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import msgspec

from toolfleet_api.config import Json, encode
from toolfleet_api.text import one_line

STEPS_PER_TOOL = 100_000
STEPS_IN_ALL = 1_000_000
CHANGES_PER_TOOL = 10

Schema = Any  # as a server wrote it, so possibly malformed

_SCHEMA_MAPS = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
_SCHEMAS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems", "contains"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties", "unevaluatedItems"),
}
# Keywords that pass only unchanged. Those of a group act together; the first says to which type they apply.
_OPAQUE: list[tuple[str | None, tuple[str, ...]]] = [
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
_TUPLE = ("prefixItems", "items", "additionalItems")
_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}
_KEYWORDS = {
    *_SCHEMA_MAPS,
    *_SCHEMAS,
    *(keyword for _, group in _OPAQUE for keyword in group),
    *(end + size for end in ("min", "max") for size in _SIZES.values()),
    *("$ref", "type", "enum", "const", "required", "uniqueItems", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}
_SINCE_2019 = {
    *("prefixItems", "minContains", "maxContains", "dependentRequired", "dependentSchemas"),
    *("unevaluatedProperties", "unevaluatedItems"),
}
_INVITE_UNLISTED = {
    *("additionalProperties", "patternProperties", "unevaluatedProperties", "propertyNames", "minProperties"),
    *("if", "not", "dependencies", "dependentRequired", "dependentSchemas"),
}
# No two overlap: "number" stands for the numbers that are not integers.
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_TYPE_OF = dict(zip((str, int, float, bool, list, dict, type(None)), _TYPES, strict=True))


@dataclass(frozen=True)
class Change:
    tool: str
    description: str  # one inert line that does not repeat the tool's name

    def __str__(self) -> str:
        return f"{one_line(self.tool, 128)}: {self.description}"


def breaking(old_tools: Iterable[Json], new_tools: Iterable[Json], *, pin_descriptions: bool = False) -> list[Change]:
    """With `pin_descriptions`, every difference counts, a new tool too."""
    old, changes, budget = {tool["name"]: tool for tool in old_tools}, [], _Budget()
    gone = dict.fromkeys(old)
    for tool in new_tools:
        name = tool["name"]
        gone.pop(name, None)
        if name in old:
            found = _tool_changes(old[name], tool, pin_descriptions, budget)
            changes += [Change(name, one_line(text)) for text in found]
        elif pin_descriptions:
            changes.append(Change(name, "the tool is new, and descriptions are pinned"))
    return [*(Change(name, "the tool was removed") for name in gone), *changes]


class _Unsure(Exception):
    pass


class _Budget:
    def __init__(self) -> None:
        self._left, self._floor = STEPS_IN_ALL, 0

    def next_tool(self) -> None:
        self._floor = max(0, self._left - STEPS_PER_TOOL)

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < self._floor:
            raise _Unsure("it is too intricate")


def _tool_changes(old: Json, new: Json, pinned: bool, budget: _Budget) -> list[str]:
    found: dict[str, None] = {}
    try:
        # Compared as bytes, because to Python `true` is 1.
        if msgspec.json.encode(old) == msgspec.json.encode(new):
            return []
        budget.next_tool()
        for text in _contract_changes(old, new, budget):
            found[text] = None
            if len(found) == CHANGES_PER_TOOL:
                break
        if pinned and (where := _first_difference(old, new, "")):
            found[f"{where} changed, and descriptions are pinned"] = None
    except _Unsure as error:
        found[f"the schema changed and cannot be compared: {error}"] = None
    except RecursionError:
        found["the schema changed and cannot be compared: it nests too deeply"] = None
    except (TypeError, AttributeError, ValueError, LookupError, ArithmeticError):
        found["the schema changed and cannot be compared: it is not valid JSON Schema"] = None
    return list(found)


def _contract_changes(old: Json, new: Json, budget: _Budget) -> Iterator[str]:
    before, after = old.get("inputSchema", {}), new.get("inputSchema", {})
    if encode(before) != encode(after):
        yield from _Comparison(before, after, budget).narrowings([before, {"type": "object"}], [after], "")
    before, after = old.get("outputSchema"), new.get("outputSchema")
    if before is not None and after is None:
        yield "the output schema was removed"
    elif before is not None and encode(before) != encode(after):
        yield from filter(None, [_Comparison(before, after, budget).difference(before, after, "output", set())])
    if _needs_task(new) and not _needs_task(old):
        yield "the tool can now be called only as a task"


def _needs_task(tool: Json) -> bool:
    return bool((tool.get("execution") or {}).get("taskSupport") == "required")


def _first_difference(old: Any, new: Any, path: str) -> str | None:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return None if encode(old) == encode(new) else path
    for key in {**old, **new}:
        where = _join(path, key)
        if found := (_first_difference(old[key], new[key], where) if key in old and key in new else where):
            return found
    return None


def _join(path: str, name: str) -> str:
    return f"{path[-150:]}.{name[:60]}" if path else name[:60] or '""'


def _show(value: object) -> str:
    return one_line(encode(value).decode(), 60)


def _type_of(value: object) -> str:
    return "integer" if isinstance(value, float) and value.is_integer() else _TYPE_OF[type(value)]


def _types(parts: list[Json]) -> list[str]:
    allowed = set(_TYPES)
    for part in parts:
        if "type" in part:
            named = {part["type"]} if isinstance(part["type"], str) else set(part["type"])
            if not named <= set(_TYPES):
                raise ValueError
            allowed &= named | ({"integer"} if "number" in named else set())
    return [name for name in _TYPES if name in allowed]


def _property(part: Json, name: str) -> Schema:
    return part.get("properties", {}).get(name, part.get("additionalProperties", True))


def _is_tuple(part: Json) -> bool:
    return "prefixItems" in part or isinstance(part.get("items"), list)


def _limits(parts: list[Json], kind: str, end: str) -> Iterator[tuple[tuple[float, bool], str]]:
    """Each bound at the `min` or `max` end, as a key that is greater the tighter it is, and in words."""
    sign = 1 if end == "min" else -1
    keywords = [end + _SIZES[kind]] if kind in _SIZES else [f"{end}imum", f"exclusive{end.title()}imum"]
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


class _Document:
    """One schema, and the subschemas that its references name."""

    def __init__(self, root: Schema, budget: _Budget) -> None:
        self._root, self._budget = root, budget
        self._before_2019 = isinstance(root, dict) and "/draft-0" in root.get("$schema", "")
        self._keywords = _KEYWORDS - _SINCE_2019 if self._before_2019 else _KEYWORDS

    def assertions(self, schema: Schema) -> Json:
        """The keywords that can refuse a value."""
        if isinstance(schema, bool):
            return {} if schema else {"enum": []}
        self._budget.spend(1 + len(schema))
        if "$dynamicRef" in schema or "$recursiveRef" in schema:
            raise _Unsure("it has a dynamic reference")
        if schema is not self._root and not schema.get("$id", "#").startswith("#"):
            raise _Unsure("it has an $id below its root")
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
        raise _Unsure(f"$ref {_show(reference)} is no path within it")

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


class _Comparison:
    """Leaving out a rule of the old schema only makes the verdict more cautious; no rule of the new one is left out."""

    def __init__(self, old: Schema, new: Schema, budget: _Budget) -> None:
        self._old, self._new, self._budget = _Document(old, budget), _Document(new, budget), budget
        self._visited: dict[object, object] = {}

    def difference(self, old: Schema, new: Schema, path: str, seen: set[tuple[int, int]]) -> str | None:
        """The first place at which two schemas differ in more than wording."""
        if isinstance(old, dict) and isinstance(new, dict):
            if (id(old), id(new)) in seen:
                return None
            seen.add((id(old), id(new)))
        before, after = self._old.assertions(old), self._new.assertions(new)
        if before.keys() == {"$ref"} and after.keys() != {"$ref"}:
            return self.difference(self._old.target(before["$ref"]), new, path, seen)
        if after.keys() == {"$ref"} and before.keys() != {"$ref"}:
            return self.difference(old, self._new.target(after["$ref"]), path, seen)
        for keyword in before | after:
            if keyword not in before or keyword not in after:
                return f"{path}: {keyword} was {'added' if keyword in after else 'removed'}"
            if found := self._keyword_difference(keyword, before[keyword], after[keyword], path, seen):
                return found
        return None

    def _keyword_difference(self, keyword: str, a: Any, b: Any, path: str, seen: set[tuple[int, int]]) -> str | None:
        pairs: list[tuple[Schema, Schema, str]]
        if keyword == "$ref":
            pairs = [(self._old.target(a), self._new.target(b), path)]
        elif keyword in _SCHEMA_MAPS:
            for name in sorted(a.keys() ^ b.keys()):
                return f"{_join(path, name)} was {'added' if name in b else 'removed'}"
            pairs = [(a[name], b[name], _join(path, name)) for name in a]
        elif keyword in _SCHEMAS:
            a, b = (value if isinstance(value, list) else [value] for value in (a, b))
            if len(a) != len(b):
                return f"{path}: {keyword} changed"
            pairs = [(*pair, f"{path}[]" if keyword == "items" else path) for pair in zip(a, b, strict=True)]
        else:
            same = self._keyed(a).keys() == self._keyed(b).keys() if keyword in ("enum", "required") else False
            self._budget.spend(len(encoded := encode(a)) // 200)
            return None if same or encoded == encode(b) else f"{path}: {keyword} changed from {_show(a)} to {_show(b)}"
        for old, new, where in pairs:
            if isinstance(old, list) or isinstance(new, list):  # `dependencies` may list names
                old, new = {"required": old}, {"required": new}
                seen = set()
            if found := self.difference(old, new, where, seen):
                return found
        return None

    def narrowings(self, old: list[Schema], new: list[Schema], path: str) -> Iterator[str]:
        """Why a value that satisfies all of `old` might not satisfy all of `new`."""
        key = (tuple(map(id, old)), tuple(map(id, new)))
        if key in self._visited:
            return
        self._visited[key] = (old, new)  # kept alive, so that their ids stay theirs
        if len(old) != len(new) or any(self.difference(a, b, path, set()) for a, b in zip(old, new, strict=True)):
            yield from self._cases(self._old.parts(old), self._new.parts(new), path)

    def _cases(self, old: list[Json], new: list[Json], path: str) -> Iterator[str]:
        """Takes the old schema apart into cases of one type, with no choice left in them."""
        self._budget.spend(len(old) + len(new))
        new = [{"anyOf": p["oneOf"]} if "oneOf" in p and self._kept(old, p, ("oneOf",)) else p for p in new]
        for index, part in enumerate(old):
            if "anyOf" in part or "oneOf" in part:
                for branch in part.get("anyOf") or part.get("oneOf", ()):
                    yield from self._cases([*old[:index], *old[index + 1 :], *self._old.parts([branch])], new, path)
                return
        values = self._values(old)
        for kind in _types(old):
            of_kind = None if values is None else {k: v for k, v in values.items() if _type_of(v) == kind}
            if of_kind != {}:
                yield from self._case(old, kind, of_kind, new, path)

    def _case(self, old: list[Json], kind: str, values: Any, new: list[Json], path: str) -> Iterator[str]:
        self._budget.spend(len(old) + len(new))
        subject = f"argument {path}" if path else "the input"
        if kind not in _types(new):
            yield f"{subject} no longer accepts {'fractions' if kind == 'number' else f'type {kind}'}"
        elif any("anyOf" in part or "oneOf" in part for part in new):
            yield from self._choice(old, kind, values, new, path)
        else:
            yield from (f"{subject} {text}" for text in self._rules(old, kind, values, new))
            if kind == "object":
                yield from self._properties(old, new, path)
            elif kind == "array" and (items := [p["items"] for p in new if "items" in p and not _is_tuple(p)]):
                before = [p["items"] for p in old if "items" in p and not _is_tuple(p)]
                yield from self.narrowings(before or [True], items, f"{path}[]")

    def _choice(self, old: list[Json], kind: str, values: Any, new: list[Json], path: str) -> Iterator[str]:
        choice = next(part for part in new if "anyOf" in part or "oneOf" in part)
        rest = [part for part in new if part is not choice]
        branches = [self._new.parts([branch]) for branch in choice.get("anyOf") or choice.get("oneOf", ())]
        branches = [branch for branch in branches if not self._excludes(old, kind, values, branch)]
        subject = f"argument {path}" if path else "the input"
        nearest = [f"{subject} no longer accepts {_show(list(values.values())) if values else f'this form of {kind}'}"]
        if "oneOf" in choice and len(branches) > 1:
            yield f"{subject} has oneOf alternatives that may overlap"
            return
        for number, branch in enumerate(branches):
            mark = len(self._visited)
            if not (found := list(self._case(old, kind, values, rest + branch, path))):
                return
            while len(self._visited) > mark:  # what a failed attempt took for granted is not proven
                self._visited.popitem()
            nearest = found if number == 0 or len(found) < len(nearest) else nearest
        yield from nearest

    def _excludes(self, old: list[Json], kind: str, values: Any, branch: list[Json]) -> bool:
        """Whether no value of this case fits the branch: by type, by value, or by a required tag."""
        allowed = self._values(branch)
        if kind not in _types(branch) or (values and allowed is not None and not values.keys() & allowed.keys()):
            return True
        for name in {name for part in old for name in part.get("required", ())} if kind == "object" else ():
            tags, others = (
                self._values(document.parts(p["properties"][name] for p in parts if name in p.get("properties", ())))
                for document, parts in ((self._old, old), (self._new, branch))
            )
            self._budget.spend(len(old) + len(branch))
            if tags is not None and others is not None and not tags.keys() & others.keys():
                return True
        return False

    def _rules(self, old: list[Json], kind: str, values: Any, new: list[Json]) -> Iterator[str]:
        if (allowed := self._values(new)) is not None:
            known = values or {"null": self._keyed([None]), "boolean": self._keyed([True, False])}.get(kind)
            if not known:
                yield f"now accepts only {_show(list(allowed.values()))}" if allowed else "is no longer accepted"
            elif lost := [value for key, value in known.items() if key not in allowed]:
                yield f"no longer accepts {', '.join(map(_show, lost[:5]))}"
        for end, sign in (("min", 1), ("max", -1)) if kind not in ("boolean", "null") else ():
            limits = [key for key, _ in _limits(old, kind, end)]
            limits += [(0, False)] if kind in _SIZES and end == "min" else []
            limits += (
                [(min(sign * (len(v) if kind in _SIZES else v) for v in values.values()), False)] if values else []
            )
            tightest = max(limits, default=(-math.inf, False))
            yield from (f"has a tighter bound: {text}" for key, text in _limits(new, kind, end) if key > tightest)
        for part in new:
            self._budget.spend(len(old))
            groups = [group for applies, group in _OPAQUE if applies in (None, kind) and part.keys() & group]
            groups += [_TUPLE] if kind == "array" and _is_tuple(part) else []
            groups += [("uniqueItems",)] if kind == "array" and part.get("uniqueItems") else []
            groups += [("multipleOf",)] if kind in ("integer", "number") and not _divides(part, old) else []
            yield from (f"has a new or changed {'/'.join(g)}" for g in groups if not self._kept(old, part, g))
            if part.keys() & {"unevaluatedProperties", "unevaluatedItems"}:
                yield "changed, and what its unevaluatedProperties or unevaluatedItems refuses is unclear"

    def _properties(self, old: list[Json], new: list[Json], path: str) -> Iterator[str]:
        required, now_required = (dict.fromkeys(n for p in side for n in p.get("required", ())) for side in (old, new))
        listed, now_listed = (dict.fromkeys(n for p in side for n in p.get("properties", ())) for side in (old, new))
        # A nested object that lists nothing is a free-form map, in which callers may be using any name.
        may_grow = (listed or not path) and not any(part.keys() & _INVITE_UNLISTED for part in old)
        yield from (f"argument {_join(path, name)} is now required" for name in now_required if name not in required)
        for name in listed | now_listed:
            self._budget.spend(len(old) + len(new))
            if name not in now_listed and (now_listed or not path):
                yield f"argument {_join(path, name)} was removed"
            elif name in listed or name in required or not may_grow:
                sure = [p for p in old if name in p.get("properties", ()) or "patternProperties" not in p]
                before, after = ([s for p in side if (s := _property(p, name)) is not True] for side in (sure, new))
                yield from self.narrowings(before, after, _join(path, name))
        for part in new:
            if "additionalProperties" in part:
                self._budget.spend(len(old))
                alike = [
                    p for p in old if "patternProperties" not in p or self._kept([p], part, ("patternProperties",))
                ]
                before = [p.get("additionalProperties", True) for p in alike]
                yield from self.narrowings(before, [part["additionalProperties"]], _join(path, "*"))

    def _kept(self, old: list[Json], part: Json, group: tuple[str, ...]) -> bool:
        def only(schema: Json) -> Json:
            return {keyword: schema[keyword] for keyword in group if keyword in schema}

        return any(p.keys() & group and not self.difference(only(p), only(part), "", set()) for p in old)

    def _keyed(self, values: list[Any]) -> dict[object, Any]:
        """By a key that is equal for equal JSON values."""
        self._budget.spend(len(values) // 10)
        return {(encode(v) if isinstance(v, list | dict) else (v is True or v is False, v)): v for v in values}

    def _values(self, parts: list[Json]) -> dict[object, Any] | None:
        """The only values allowed, if they are listed."""
        lists = [part["enum"] for part in parts if "enum" in part] + [[p["const"]] for p in parts if "const" in p]
        if not lists:
            return None
        first, *others = map(self._keyed, lists)
        return {key: value for key, value in first.items() if all(key in other for other in others)}


def _divides(new: Json, old: list[Json]) -> bool:
    """Whether `multipleOf` is absent, or follows from an old one. Only integers divide exactly."""
    step = new.get("multipleOf")
    steps = [part.get("multipleOf") for part in old]
    return step is None or (isinstance(step, int) and any(isinstance(s, int) and s % step == 0 for s in steps))
