"""Reads a request in the format of OpenAI's chat completions."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from toolfleet_agent import handback
from toolfleet_agent.messages import Call, Message
from toolfleet_agent.runs import CONVERSATION_ID, Asker, Request
from toolfleet_agent.schemas import MAX_TOOLS
from toolfleet_api.config import Json
from toolfleet_runtime.asgi import HttpError

_FUNCTION_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class _Function(Struct):
    name: str
    arguments: str = ""


class _ToolCall(Struct):
    id: str
    function: _Function


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Json] | None = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None


class _Tool(Struct):
    type: Literal["function"]
    function: Json


class _Extension(Struct, forbid_unknown_fields=True):
    steps: bool = False
    conversation: Annotated[str, Meta(pattern=CONVERSATION_ID)] | None = None
    approvals: dict[str, bool] | None = None


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _Parameters(Struct):
    """What goes on to the model."""

    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    stop: str | list[str] | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    response_format: Json | None = None
    reasoning_effort: str | None = None
    parallel_tool_calls: bool | None = None
    tool_choice: Literal["none", "auto", "required"] | Json | None = None


class ChatRequest(_Parameters):
    messages: list[_Message] = []
    tools: Annotated[list[_Tool], Meta(max_length=MAX_TOOLS)] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    n: Literal[1] | None = None
    user: str | None = None
    functions: list[Json] | None = None
    toolfleet: _Extension = msgspec.field(default_factory=_Extension)

    def for_run(self, asker: Asker) -> Request:
        if self.functions:  # to ignore it would give wrong answers
            raise HttpError(400, "The deprecated `functions` is not supported; send them as `tools`.")
        if self.toolfleet.approvals and not self.toolfleet.conversation:
            raise HttpError(400, "toolfleet.approvals needs the toolfleet.conversation that came with them.")
        read = [_message(message) for message in self.messages]
        given: dict[str, Any] = {name: getattr(self, name) for name in _Parameters.__struct_fields__}
        return Request(
            asker,
            messages=handback.unwrap([message for message in read if message.role != "system"]),
            system="\n\n".join(message.text for message in read if message.role == "system"),
            conversation=self.toolfleet.conversation,
            decisions=self.toolfleet.approvals or {},
            functions={_name(tool.function): tool.function for tool in self.tools or ()},
            parameters={name: value for name, value in given.items() if value is not None},
        )


def _name(function: Json) -> str:
    name = function.get("name")
    if not isinstance(name, str) or not _FUNCTION_NAME.fullmatch(name):
        raise HttpError(400, f"Each function in `tools` needs a name that matches {_FUNCTION_NAME.pattern}.")
    return name


def _message(wire: _Message) -> Message:
    parts = wire.content if isinstance(wire.content, list) else [{"type": "text", "text": wire.content or ""}]
    if not all(isinstance(part.get("text" if part.get("type") == "text" else "type"), str) for part in parts):
        raise HttpError(400, "Each part of a message's content needs a `type`, and a text part its `text`.")
    if wire.role == "user" and any(part["type"] != "text" for part in parts):
        return Message(role="user", parts=parts)
    calls = wire.tool_calls if wire.role == "assistant" else None
    return Message(
        role="system" if wire.role == "developer" else wire.role,
        text="\n".join(part["text"] for part in parts if part["type"] == "text"),
        calls=[Call(id=call.id, name=call.function.name, arguments=call.function.arguments) for call in calls or ()],
        call_id=wire.tool_call_id or "",
    )
