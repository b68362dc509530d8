"""Carries a run's hidden steps through a caller that keeps the history itself.

Such a caller sees only the calls to its own functions. Of those, only the ids are sure to come back, so the steps
travel in the first id. They need no signature: they are history, which a caller can write anyway, and which never runs.
"""

import base64
import zlib

import msgspec

from toolfleet_agent.messages import Call, Message
from toolfleet_runtime.asgi import MAX_MESSAGE, HttpError

_MARK = "__steps1_"


def wrap(calls: list[Call], steps: list[Message]) -> list[Call]:
    if len(steps) == 1 and not steps[0].native and not any(call.native for call in calls):
        return calls
    packed = base64.urlsafe_b64encode(zlib.compress(msgspec.json.encode(steps))).decode().rstrip("=")
    return [msgspec.structs.replace(calls[0], id=f"{calls[0].id}{_MARK}{packed}"), *calls[1:]]


def unwrap(history: list[Message]) -> list[Message]:
    restored: list[Message] = []
    room = MAX_MESSAGE
    for message in history:
        packed = next((call.id.partition(_MARK)[2] for call in message.calls if _MARK in call.id), None)
        if packed is None:
            restored.append(msgspec.structs.replace(message, call_id=message.call_id.partition(_MARK)[0]))
            continue
        try:
            encoded = zlib.decompressobj().decompress(base64.urlsafe_b64decode(f"{packed}=="), max(room, 1))
            steps = msgspec.json.decode(encoded, type=list[Message])
            if any(step.parts or step.role not in ("assistant", "tool") for step in steps):
                raise ValueError
        except (ValueError, RecursionError, zlib.error):
            raise HttpError(400, "The id of a tool call was changed or cut short; send it back as it came.") from None
        restored += steps
        room -= len(encoded)
    return restored
