"""What the APIs hand to the loop, and what they get back."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import msgspec

from toolfleet_agent.messages import Call, Message
from toolfleet_agent.tools import Approval
from toolfleet_api.config import Json

CONVERSATION_ID = r"^[-\w.:]{1,128}\Z"


@dataclass(frozen=True, slots=True)
class Asker:
    caller: str
    user: str = ""  # the caller's key for its end user

    @property
    def key(self) -> str:
        """Owns conversations, and is all that servers and other Agents learn of the two."""
        return hashlib.sha256(msgspec.json.encode([self.caller, self.user])).hexdigest()[:32]


@dataclass(slots=True)
class Request:
    asker: Asker
    messages: list[Message] = field(default_factory=list)
    system: str = ""
    conversation: str | None = None
    decisions: dict[str, bool] = field(default_factory=dict)
    functions: dict[str, Json] = field(default_factory=dict)  # the caller's own tools, by name
    parameters: Json = field(default_factory=dict)
    on_step: Callable[[Json], Awaitable[None]] | None = None
    on_text: Callable[[str], Awaitable[None]] | None = None  # streams the model's words


@dataclass(slots=True)
class Outcome:
    stop: str = ""
    text: str = ""
    conversation: str | None = None
    approvals: list[Approval] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)  # for the caller to make
    unseen: list[Message] = field(default_factory=list)  # what a caller that keeps its own history lacks
    input_tokens: int = 0
    output_tokens: int = 0
