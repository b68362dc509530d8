"""A history in no provider's format. It is also the stored form, so a new field needs a default."""

from collections.abc import Iterable

import msgspec

from toolfleet_agent.names import legal
from toolfleet_api.config import Json, Record

CUT_OFF = "The run was cut off before this call returned. It may or may not have taken effect."
REFUSED = "The user refused this call, so it did not run. Do not try it again unless asked to."
_MEDIA_SIZE = 4000  # characters; about what a picture costs a model, whatever its size in bytes


class Call(Record, frozen=True, kw_only=True):
    id: str
    name: str
    arguments: str  # as the model wrote them
    native: Json = {}

    def parsed(self) -> Json | None:
        return parse_arguments(self.arguments)

    def legal_name(self) -> str:
        """Providers check the names in a history too, even one that their own model made up."""
        return legal(self.name)[:64] or "unnamed"


class Message(Record, frozen=True, kw_only=True):
    role: str  # user, assistant or tool
    text: str = ""
    parts: list[Json] = []  # in place of `text`, for a user's message with media: OpenAI's content parts
    calls: list[Call] = []
    call_id: str = ""
    error: bool = False
    native: Json = {}  # what only its author may be sent back, such as signed reasoning
    author: str = ""

    def size(self) -> int:
        size = len(self.text) + sum(len(call.name) + len(call.arguments) for call in self.calls)
        return size + sum(len(part["text"]) if part["type"] == "text" else _MEDIA_SIZE for part in self.parts)

    def words(self) -> str:
        return self.text or "\n".join(part["text"] for part in self.parts if part["type"] == "text")


def parse_arguments(text: str) -> Json | None:
    """None if the text is not a JSON object. Models send nothing at all for a tool without parameters."""
    try:
        return msgspec.json.decode(text.strip() or "{}", type=Json)
    except (ValueError, RecursionError):
        return None


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def result_of(call_id: str, text: str, error: bool = False) -> Message:
    return Message(role="tool", call_id=call_id, text=text, error=error)


def cut(text: str, limit: int) -> str:
    """Keeps the start, and the end, where totals and errors tend to be."""
    if len(text) <= limit:
        return text
    room = max(limit - 60, 0)
    start, end = text[: room - room // 5], text[len(text) - room // 5 :]
    return f"{start}\n[{len(text) - room} of {len(text)} characters were cut here]\n{end}"


def paired(messages: Iterable[Message]) -> list[Message]:
    """The history with exactly one result after each call, as providers insist."""
    history: list[Message] = []
    unanswered: list[str] = []
    for message in messages:
        if message.role != "tool":
            history += [*(result_of(call_id, CUT_OFF, True) for call_id in unanswered), message]
            unanswered = [call.id for call in message.calls]
        elif message.call_id in unanswered:
            unanswered.remove(message.call_id)
            history.append(message)
    return history + [result_of(call_id, CUT_OFF, True) for call_id in unanswered]


def unanswered(history: list[Message]) -> list[Call]:
    """The calls of the last step that have no result yet."""
    answered = set()
    for message in reversed(history):
        if message.role != "tool":
            return [call for call in message.calls if call.id not in answered]
        answered.add(message.call_id)
    return []


def fit(history: list[Message], limit: int) -> list[Message]:
    """The history itself if it fits. Else old turns go first, then this turn's old steps, and then texts are cut."""
    sizes = [message.size() for message in history]
    excess = sum(sizes) - limit
    if excess <= 0:
        return history
    question = max(index for index, message in enumerate(history) if message.role == "user")
    latest = max(index for index, message in enumerate(history) if message.role != "tool")
    start = 0
    while start < question and (excess > 0 or history[start].role != "user"):
        excess -= sizes[start]
        start += 1
    resume = question + 1
    while resume < latest and (excess > 0 or history[resume].role == "tool"):
        excess -= sizes[resume]
        resume += 1
    kept = history[start : question + 1] + history[resume:]
    if excess <= 0:
        return kept
    share = _share([message.size() for message in kept], limit)
    return [_shortened(message, share) for message in kept]


def _share(sizes: list[int], limit: int) -> int:
    """The largest size to which the long ones can be cut so that all fit."""
    for taken, size in enumerate(sorted(sizes)):
        if size > (share := limit // (len(sizes) - taken)):
            break
        limit -= size
    return share


def _shortened(message: Message, limit: int) -> Message:
    each = limit // max(len(message.parts), 1)
    parts = [part | {"text": cut(part["text"], each)} if part["type"] == "text" else part for part in message.parts]
    return msgspec.structs.replace(message, text=cut(message.text, limit), parts=parts)
