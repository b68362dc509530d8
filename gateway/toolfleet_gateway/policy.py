"""What the config says about each tool, and what a caller may see."""

import functools
import re
import weakref
from fnmatch import fnmatchcase
from urllib.parse import unquote

import msgspec
from msgspec import Raw

from toolfleet_api.config import GatewayConfig, Json, ToolRule, enabled
from toolfleet_api.text import one_line
from toolfleet_gateway.listings import Listing
from toolfleet_gateway.validation import Checker
from toolfleet_runtime.callers import Caller
from toolfleet_runtime.mcp import mirrored

_UPWARD = re.compile(r"(^|[/\\])\.\.([/\\?#]|$)")


def may_read(caller: Caller, uri: str) -> bool:
    """`docs/*` does not grant `docs/../secret`. Only `*` matches the empty name."""
    climbs = _UPWARD.search(re.sub(r"[\t\r\n ]", "", unquote(unquote(uri))))
    return caller.allows("resources", "" if climbs else uri)


def may_do_anything(caller: Caller) -> bool:
    return caller.allows("tools", "") and caller.allows("resources", "") and caller.allows("prompts", "")


class Plan:
    """How to treat one tool."""

    def __init__(self, name: str, definition: Raw, config: GatewayConfig, withheld: str | None) -> None:
        self._name, self._definition = name, definition
        rules = [rule for rule in config.rules if fnmatchcase(name, rule.name)]
        merged: Json = {
            key: value for rule in rules for key, value in msgspec.structs.asdict(rule).items() if value is not None
        }
        self.rule = msgspec.structs.replace(ToolRule(name=name), **merged)
        self.timeout = self.rule.timeout or config.timeout
        self.withheld = withheld
        self._limits = [rule.arguments for rule in rules if rule.arguments is not None]

    def _schema(self) -> object:
        return msgspec.json.decode(self._definition).get("inputSchema")

    @functools.cached_property
    def checker(self) -> Checker:
        return Checker(self._name, None if self.rule.validate is False else self._schema(), self._limits)

    @functools.cached_property
    def header_schema(self) -> object:
        """The schema, if it has arguments repeated in headers."""
        schema = self._schema()
        return schema if any(mirrored(schema, None)) else None


class Policy:
    def __init__(self, config: GatewayConfig) -> None:
        self._config = config
        self._accepted = {tool["name"]: tool for tool in config.baseline.tools} if config.baseline else {}
        self._plans: weakref.WeakKeyDictionary[Listing, dict[str, Plan | None]] = weakref.WeakKeyDictionary()

    def same_as(self, config: GatewayConfig) -> bool:
        own = self._config
        return (config.rules, config.timeout, config.baseline) == (own.rules, own.timeout, own.baseline)

    def plan(self, tools: Listing, name: str) -> Plan | None:
        """None for a tool that is hidden, or not there."""
        plans = self._plans.get(tools) or self._plans.setdefault(tools, {})
        if name not in plans and (definition := tools.items.get(name)):
            shown = enabled(name, self._config.rules)
            plans[name] = Plan(name, definition, self._config, self._break(name, definition)) if shown else None
        return plans.get(name)

    def _break(self, name: str, definition: Raw) -> str | None:
        if not (baseline := self._config.baseline):
            return None
        accepted, live = self._accepted.get(name), msgspec.json.decode(definition)
        if accepted == live:
            return None
        from toolfleet_api.compat import breaking

        changes = breaking([accepted] if accepted else [], [live], pin_descriptions=baseline.pin_descriptions)
        return one_line(changes[0].description) if changes else None
