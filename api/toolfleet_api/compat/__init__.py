"""Finds the changes between two lists of tools that could break a caller.

A change passes only when it is shown to be safe: arguments that were valid stay valid, none is removed, and the
output is the same. There is one allowance. Where an object lists its properties and is silent about others, callers
are taken to send only the listed ones, so it may gain an optional one.

`jsonschema_rs` can decide containment too, but it cannot make that allowance, name the cause or limit its work.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from toolfleet_api.compat.budget import Budget, Unsure
from toolfleet_api.compat.difference import Differences
from toolfleet_api.compat.document import Document
from toolfleet_api.compat.narrowing import Narrowings
from toolfleet_api.compat.wording import join
from toolfleet_api.config import Json, encode
from toolfleet_api.text import one_line

CHANGES_PER_TOOL = 10


@dataclass(frozen=True)
class Change:
    tool: str
    description: str  # one inert line that does not repeat the tool's name

    def __str__(self) -> str:
        return f"{one_line(self.tool, 128)}: {self.description}"


def breaking(old_tools: Iterable[Json], new_tools: Iterable[Json], *, pin_descriptions: bool = False) -> list[Change]:
    """With `pin_descriptions`, every difference counts, a new tool too."""
    old, changes, budget = {tool["name"]: tool for tool in old_tools}, [], Budget()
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


def _tool_changes(old: Json, new: Json, pinned: bool, budget: Budget) -> list[str]:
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
    except Unsure as error:
        found[f"the schema changed and cannot be compared: {error}"] = None
    except RecursionError:
        found["the schema changed and cannot be compared: it nests too deeply"] = None
    except (TypeError, AttributeError, ValueError, LookupError, ArithmeticError):
        found["the schema changed and cannot be compared: it is not valid JSON Schema"] = None
    return list(found)


def _contract_changes(old: Json, new: Json, budget: Budget) -> Iterator[str]:
    before, after = old.get("inputSchema", {}), new.get("inputSchema", {})
    if encode(before) != encode(after):
        narrowings = Narrowings(Document(before, budget), Document(after, budget), budget)
        yield from narrowings.between([before, {"type": "object"}], [after], "")
    before, after = old.get("outputSchema"), new.get("outputSchema")
    if before is not None and after is None:
        yield "the output schema was removed"
    elif before is not None and encode(before) != encode(after):
        differences = Differences(Document(before, budget), Document(after, budget), budget)
        yield from filter(None, [differences.first(before, after, "output", set())])
    if _needs_task(new) and not _needs_task(old):
        yield "the tool can now be called only as a task"


def _needs_task(tool: Json) -> bool:
    return bool((tool.get("execution") or {}).get("taskSupport") == "required")


def _first_difference(old: Any, new: Any, path: str) -> str | None:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return None if encode(old) == encode(new) else path
    for key in {**old, **new}:
        where = join(path, key)
        if found := (_first_difference(old[key], new[key], where) if key in old and key in new else where):
            return found
    return None
