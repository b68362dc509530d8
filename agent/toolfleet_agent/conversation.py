"""All that a run needs in order to go on later, in another process."""

from dataclasses import dataclass, field

import msgspec

from toolfleet_agent.messages import Message
from toolfleet_agent.tools import Approval
from toolfleet_api.config import Json, Record


class Waiting(Record, frozen=True, kw_only=True):
    """A call that cannot finish without decisions."""

    call_id: str
    server: str
    tool: str
    approvals: list[Approval]
    conversation: str | None = None  # the other Agent's, if the pause is there


class State(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Stored as JSON, so a new field needs a default."""

    system: str = ""  # the caller's
    waiting: list[Waiting] = []
    functions: dict[str, Json] = {}  # the caller's tools and parameters, kept over a pause
    parameters: Json = {}
    sessions: dict[str, str] = {}
    found: list[str] = []  # tools that a search turned up or the model used, the latest first
    unseen: int = 0  # how many of the last messages are missing from the history of a caller that keeps its own
    size: int = 0  # of the stored messages
    turn: int = 0  # the size of those before the last user message

    def approvals(self) -> list[Approval]:
        return [approval for waiting in self.waiting for approval in waiting.approvals]


@dataclass(slots=True)
class Conversation:
    id: str | None = None  # None: it is not stored
    state: State = field(default_factory=State)
    history: list[Message] = field(default_factory=list)
    unsaved: list[Message] = field(default_factory=list)
    partial: bool = False  # older messages were left in the store

    def add(self, *messages: Message) -> None:
        self.history += messages
        self.unsaved += messages
