"""What every kind of tool has in common."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import msgspec

from toolfleet_agent import schemas
from toolfleet_agent.messages import cut
from toolfleet_agent.names import function_name
from toolfleet_api.config import Json, Record
from toolfleet_api.text import inert

MAX_DESCRIPTION = 8000


class Result(msgspec.Struct, frozen=True):
    """What the model is told."""

    text: str
    error: bool = False
    down: bool = False  # the server could not be reached, so the call did not run
    note: str = ""  # for the caller


class Approval(Record, frozen=True, kw_only=True):
    """A call that waits for the first caller's decision."""

    id: str
    agent: str
    server: str
    tool: str
    arguments: Json


class Paused(Exception):
    """Another Agent waits for decisions, in a conversation of its own."""

    def __init__(self, conversation: str, approvals: list[Approval]) -> None:
        self.conversation, self.approvals = conversation, approvals


@dataclass(slots=True)
class Origin:
    """For whom calls are made."""

    user: str | None = None  # an opaque key
    sessions: dict[str, str] = field(default_factory=dict)  # by server URL
    opening: dict[str, asyncio.Lock] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Tool:
    server: str  # empty in this process, `agent:NAME` for an Agent
    name: str
    description: str
    schema: object
    run: Callable[[Json, Origin], Awaitable[Result]]
    guarded: bool = False
    fallback: str | None = None  # SERVER/TOOL
    resume: Callable[[str, dict[str, bool], Origin], Awaitable[Result]] | None = None  # goes on after `Paused`
    function: str = ""  # the name that models see
    source: object = None  # the Python function, if the tool is one
    _encoded: dict[str, msgspec.Raw] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.function = self.function or function_name(self.server, self.name)

    def definition(self, provider: schemas.Provider) -> Json:
        schema, rules = schemas.portable(self.schema)
        description = "\n\n".join(cut(part, MAX_DESCRIPTION) for part in (self.description, rules) if part)
        return schemas.definition(provider, self.function, inert(description), schema)

    def encoded(self, provider: schemas.Provider) -> msgspec.Raw:
        """The definition, converted when first offered and not at every step."""
        if provider not in self._encoded:
            self._encoded[provider] = msgspec.Raw(msgspec.json.encode(self.definition(provider)))
        return self._encoded[provider]


def object_schema(required: dict[str, str], optional: dict[str, str] | None = None) -> Json:
    """The schema of string arguments, from their descriptions."""
    texts = required | (optional or {})
    properties = {name: {"type": "string", "description": text} for name, text in texts.items()}
    return {"type": "object", "properties": properties, "required": list(required)}


class BadArgument(Exception):
    """Its message goes to the model."""


def string(arguments: Json, name: str, default: str | None = None) -> str:
    value = default if arguments.get(name) is None else arguments[name]
    if not isinstance(value, str):
        raise BadArgument(f"The argument {name!r} must be a string.")
    return value
