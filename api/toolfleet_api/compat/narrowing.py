"""Finds why arguments that fit an old schema might not fit a new one."""

import math
from collections.abc import Iterator
from typing import Any

from toolfleet_api.compat.budget import Budget
from toolfleet_api.compat.difference import Differences
from toolfleet_api.compat.document import Document
from toolfleet_api.compat.keywords import (
    INVITE_UNLISTED,
    OPAQUE,
    SIZES,
    TUPLE,
    Schema,
    bounds,
    divides,
    is_tuple,
    property_of,
    type_of,
    types,
)
from toolfleet_api.compat.wording import join, show
from toolfleet_api.config import Json


class Narrowings:
    """Leaving out a rule of the old schema only makes the verdict more cautious; no rule of the new one is left out."""

    def __init__(self, old: Document, new: Document, budget: Budget) -> None:
        self._old, self._new, self._budget = old, new, budget
        self._differences = Differences(old, new, budget)
        self._visited: dict[object, object] = {}

    def between(self, old: list[Schema], new: list[Schema], path: str) -> Iterator[str]:
        """Why a value that satisfies all of `old` might not satisfy all of `new`."""
        key = (tuple(map(id, old)), tuple(map(id, new)))
        if key in self._visited:
            return
        self._visited[key] = (old, new)  # kept alive, so that their ids stay theirs
        if len(old) != len(new) or any(
            self._differences.first(a, b, path, set()) for a, b in zip(old, new, strict=True)
        ):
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
        values = self._old.values(old)
        for kind in types(old):
            of_kind = None if values is None else {k: v for k, v in values.items() if type_of(v) == kind}
            if of_kind != {}:
                yield from self._case(old, kind, of_kind, new, path)

    def _case(self, old: list[Json], kind: str, values: Any, new: list[Json], path: str) -> Iterator[str]:
        self._budget.spend(len(old) + len(new))
        subject = _subject(path)
        if kind not in types(new):
            yield f"{subject} no longer accepts {'fractions' if kind == 'number' else f'type {kind}'}"
        elif any("anyOf" in part or "oneOf" in part for part in new):
            yield from self._choice(old, kind, values, new, path)
        else:
            yield from (f"{subject} {text}" for text in self._rules(old, kind, values, new))
            if kind == "object":
                yield from self._properties(old, new, path)
            elif kind == "array" and (items := [p["items"] for p in new if "items" in p and not is_tuple(p)]):
                before = [p["items"] for p in old if "items" in p and not is_tuple(p)]
                yield from self.between(before or [True], items, f"{path}[]")

    def _choice(self, old: list[Json], kind: str, values: Any, new: list[Json], path: str) -> Iterator[str]:
        choice = next(part for part in new if "anyOf" in part or "oneOf" in part)
        rest = [part for part in new if part is not choice]
        branches = [self._new.parts([branch]) for branch in choice.get("anyOf") or choice.get("oneOf", ())]
        branches = [branch for branch in branches if not self._excludes(old, kind, values, branch)]
        subject = _subject(path)
        nearest = [f"{subject} no longer accepts {show(list(values.values())) if values else f'this form of {kind}'}"]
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
        allowed = self._new.values(branch)
        if kind not in types(branch) or (values and allowed is not None and not values.keys() & allowed.keys()):
            return True
        for name in {name for part in old for name in part.get("required", ())} if kind == "object" else ():
            tags, others = (
                document.values(document.parts(p["properties"][name] for p in parts if name in p.get("properties", ())))
                for document, parts in ((self._old, old), (self._new, branch))
            )
            self._budget.spend(len(old) + len(branch))
            if tags is not None and others is not None and not tags.keys() & others.keys():
                return True
        return False

    def _rules(self, old: list[Json], kind: str, values: Any, new: list[Json]) -> Iterator[str]:
        if (allowed := self._new.values(new)) is not None:
            known = values or {"null": self._old.keyed([None]), "boolean": self._old.keyed([True, False])}.get(kind)
            if not known:
                yield f"now accepts only {show(list(allowed.values()))}" if allowed else "is no longer accepted"
            elif lost := [value for key, value in known.items() if key not in allowed]:
                yield f"no longer accepts {', '.join(map(show, lost[:5]))}"
        for end, sign in (("min", 1), ("max", -1)) if kind not in ("boolean", "null") else ():
            limits = [key for key, _ in bounds(old, kind, end)]
            limits += [(0, False)] if kind in SIZES and end == "min" else []
            limits += [(min(sign * (len(v) if kind in SIZES else v) for v in values.values()), False)] if values else []
            tightest = max(limits, default=(-math.inf, False))
            yield from (f"has a tighter bound: {text}" for key, text in bounds(new, kind, end) if key > tightest)
        for part in new:
            self._budget.spend(len(old))
            groups = [group for applies, group in OPAQUE if applies in (None, kind) and part.keys() & group]
            groups += [TUPLE] if kind == "array" and is_tuple(part) else []
            groups += [("uniqueItems",)] if kind == "array" and part.get("uniqueItems") else []
            groups += [("multipleOf",)] if kind in ("integer", "number") and not divides(part, old) else []
            yield from (f"has a new or changed {'/'.join(g)}" for g in groups if not self._kept(old, part, g))
            if part.keys() & {"unevaluatedProperties", "unevaluatedItems"}:
                yield "changed, and what its unevaluatedProperties or unevaluatedItems refuses is unclear"

    def _properties(self, old: list[Json], new: list[Json], path: str) -> Iterator[str]:
        required, now_required = (dict.fromkeys(n for p in side for n in p.get("required", ())) for side in (old, new))
        listed, now_listed = (dict.fromkeys(n for p in side for n in p.get("properties", ())) for side in (old, new))
        # A nested object that lists nothing is a free-form map, in which callers may be using any name.
        may_grow = (listed or not path) and not any(part.keys() & INVITE_UNLISTED for part in old)
        yield from (f"argument {join(path, name)} is now required" for name in now_required if name not in required)
        for name in listed | now_listed:
            self._budget.spend(len(old) + len(new))
            if name not in now_listed and (now_listed or not path):
                yield f"argument {join(path, name)} was removed"
            elif name in listed or name in required or not may_grow:
                sure = [p for p in old if name in p.get("properties", ()) or "patternProperties" not in p]
                before, after = ([s for p in side if (s := property_of(p, name)) is not True] for side in (sure, new))
                yield from self.between(before, after, join(path, name))
        for part in new:
            if "additionalProperties" in part:
                self._budget.spend(len(old))
                alike = [
                    p for p in old if "patternProperties" not in p or self._kept([p], part, ("patternProperties",))
                ]
                before = [p.get("additionalProperties", True) for p in alike]
                yield from self.between(before, [part["additionalProperties"]], join(path, "*"))

    def _kept(self, old: list[Json], part: Json, group: tuple[str, ...]) -> bool:
        def only(schema: Json) -> Json:
            return {keyword: schema[keyword] for keyword in group if keyword in schema}

        return any(p.keys() & group and not self._differences.first(only(p), only(part), "", set()) for p in old)


def _subject(path: str) -> str:
    return f"argument {path}" if path else "the input"
