"""Finds where two schemas differ in more than wording."""

from typing import Any

from toolfleet_api.compat.budget import Budget
from toolfleet_api.compat.document import Document
from toolfleet_api.compat.keywords import SCHEMA_MAPS, SCHEMAS, Schema
from toolfleet_api.compat.wording import join, show
from toolfleet_api.config import encode


class Differences:
    def __init__(self, old: Document, new: Document, budget: Budget) -> None:
        self._old, self._new, self._budget = old, new, budget

    def first(self, old: Schema, new: Schema, path: str, seen: set[tuple[int, int]]) -> str | None:
        if isinstance(old, dict) and isinstance(new, dict):
            if (id(old), id(new)) in seen:
                return None
            seen.add((id(old), id(new)))
        before, after = self._old.assertions(old), self._new.assertions(new)
        if before.keys() == {"$ref"} and after.keys() != {"$ref"}:
            return self.first(self._old.target(before["$ref"]), new, path, seen)
        if after.keys() == {"$ref"} and before.keys() != {"$ref"}:
            return self.first(old, self._new.target(after["$ref"]), path, seen)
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
        elif keyword in SCHEMA_MAPS:
            for name in sorted(a.keys() ^ b.keys()):
                return f"{join(path, name)} was {'added' if name in b else 'removed'}"
            pairs = [(a[name], b[name], join(path, name)) for name in a]
        elif keyword in SCHEMAS:
            a, b = (value if isinstance(value, list) else [value] for value in (a, b))
            if len(a) != len(b):
                return f"{path}: {keyword} changed"
            pairs = [(*pair, f"{path}[]" if keyword == "items" else path) for pair in zip(a, b, strict=True)]
        else:
            same = self._old.keyed(a).keys() == self._new.keyed(b).keys() if keyword in ("enum", "required") else False
            self._budget.spend(len(encoded := encode(a)) // 200)
            return None if same or encoded == encode(b) else f"{path}: {keyword} changed from {show(a)} to {show(b)}"
        for old, new, where in pairs:
            if isinstance(old, list) or isinstance(new, list):  # `dependencies` may list names
                old, new = {"required": old}, {"required": new}
                seen = set()
            if found := self.first(old, new, where, seen):
                return found
        return None
