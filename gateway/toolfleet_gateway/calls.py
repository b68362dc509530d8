"""A client, and one request of its, as the rest of the gateway sees them."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from toolfleet_api.config import Json
from toolfleet_gateway.messages import Fields, Message, field
from toolfleet_runtime.callers import Caller
from toolfleet_runtime.mcp import INVALID_PARAMS, NAMED_BY, RpcError

if TYPE_CHECKING:
    from toolfleet_gateway.sessions import Session

Owner = tuple[str, bytes]  # the caller's name, and the key of the end user whom it serves
Ask = Callable[[str, Fields | None], "asyncio.Future[Message]"]
LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
_CHECKED = frozenset({"name", "uri", "arguments", "ref", "_meta"})


class Outlet(Protocol):
    def put(self, data: bytes) -> bool:
        """Sends a message to the client, if it can take one."""


@dataclass(slots=True)
class Client:
    caller: Caller
    owner: Owner
    modern: bool
    capabilities: Json
    session: "Session | None" = None


class Call:
    __slots__ = (
        "ask",
        "asked",
        "asking",
        "client",
        "headers",
        "id",
        "level",
        "listed",
        "meta",
        "method",
        "name",
        "outcome",
        "outlet",
        "params",
    )

    client: Client
    outlet: Outlet

    def __init__(self, message: Message, headers: dict[bytes, bytes]) -> None:
        self.id, self.method, self.headers = message.id, message.method or "", headers
        self.params: Fields = message.params or {}
        self.meta: Json = (field(self.params, "_meta") if "_meta" in self.params else None) or {}
        self.name: str | None = field(self.params, NAMED_BY[self.method]) if self.method in NAMED_BY else None
        self.level: str | None = None  # the least severe log message that the client asked for
        self.ask: Ask | None = None  # puts a request of the server to the client
        self.asking = 0  # such requests that are open
        self.asked = False
        self.listed = False  # `name` is a tool of the server
        self.outcome = "ok"

    def check(self) -> None:
        if not isinstance(self.meta, dict):
            raise RpcError(INVALID_PARAMS, "params._meta must be an object.", status=400)
        if self.method in NAMED_BY and not isinstance(self.name, str):
            self.name = None
            raise RpcError(INVALID_PARAMS, f"params.{NAMED_BY[self.method]} must be a string.")
        if not self.params.keys() <= _CHECKED and (key := lookalike(self.params, _CHECKED)):
            raise RpcError(INVALID_PARAMS, f"params.{key} must be in lower case.")

    @property
    def party(self) -> object:
        """The calls of one party come from one client. Without a session there is no telling."""
        return self.client.session or self

    def hears(self, level: object) -> bool:
        if self.level is None:
            return not self.client.modern
        return level in LEVELS[LEVELS.index(self.level) :]


def lookalike(fields: Fields, names: "frozenset[str] | Json") -> str | None:
    """Go's JSON ignores case, so a server could read `Name` where the gateway checked `name`."""
    folded = {name.casefold() for name in names}
    return next((key for key in fields if key not in names and key.casefold() in folded), None)


def declared(capabilities: object) -> Json:
    """Without the empty groups that some clients always send."""
    if not isinstance(capabilities, dict):
        return {}
    return {
        key: value
        for key, value in capabilities.items()
        if value or (value == {} and key not in ("experimental", "extensions"))
    }
