"""One request's turn on a conversation: holds it, adds the request, saves it and lets it go."""

import contextlib
import secrets
from collections.abc import Callable
from itertools import dropwhile, takewhile

from toolfleet_agent import messages
from toolfleet_agent.conversation import Conversation
from toolfleet_agent.database import DatabaseError
from toolfleet_agent.memory import Lease, Memory
from toolfleet_agent.messages import Message
from toolfleet_agent.runs import Request
from toolfleet_api.config import RunLimits
from toolfleet_runtime.asgi import HttpError


class Turn:
    def __init__(self, request: Request, limits: RunLimits, stored: Callable[[], Memory]) -> None:
        self.request, self.conversation = request, Conversation()
        self._limits, self._stored = limits, stored
        self._held: tuple[Memory, Lease] | None = None

    async def begin(self) -> None:
        """Call `end` afterwards, whatever happens."""
        request = self.request
        if request.conversation:
            memory = await self._hold(request.conversation)
            newest = 3 * self._limits.context_characters
            self.conversation = await memory.load(request.asker.key, request.conversation, newest)
        state = self.conversation.state
        state.system = request.system or state.system
        (_decide if request.decisions else _add_messages)(self.conversation, request)
        # Results and refusals are facts, and are stored at once. A question is not, so a failed one can be sent again.
        added = self.conversation.unsaved
        if facts := list(takewhile(_is_result, added)):
            self.conversation.unsaved = facts
            await self.save()
            self.conversation.unsaved = added[len(facts) :]

    async def save(self) -> None:
        conversation, state = self.conversation, self.conversation.state
        if state.waiting and not self._held:  # a pause must outlive this process
            await self._hold(new_id := secrets.token_hex(16))
            conversation.id = new_id
        if self._held:
            state.functions = self.request.functions if state.waiting else {}
            state.parameters = self.request.parameters if state.waiting else {}
            memory, lease = self._held
            await memory.save(lease, conversation)

    async def end(self) -> None:
        if self._held:
            memory, lease = self._held
            with contextlib.suppress(DatabaseError):  # the lease then runs out by itself
                await memory.release(lease)

    async def _hold(self, conversation_id: str) -> Memory:
        memory = self._stored()
        lease = memory.lease(self.request.asker.key, conversation_id)
        self._held = memory, lease
        await memory.acquire(lease, self._limits.timeout)
        return memory


def _is_result(message: Message) -> bool:
    return message.role == "tool"


def _decide(conversation: Conversation, request: Request) -> None:
    """Leaves the calls of the stored pause open, and no others."""
    state = conversation.state
    waiting = {approval.id for approval in state.approvals()}
    if request.decisions.keys() - waiting:
        raise HttpError(409, "An approval id is unknown in this conversation, has expired, or was used before.")
    if request.messages or waiting - request.decisions.keys():
        raise HttpError(400, f"Send no messages, and a decision for each of: {', '.join(sorted(waiting))}.")
    request.functions = state.functions | request.functions
    request.parameters = {k: v for k, v in state.parameters.items() if k != "tool_choice"} | request.parameters
    paused = max(index for index, message in enumerate(conversation.history) if message.calls)
    conversation.history[:paused] = messages.paired(conversation.history[:paused])


def _add_messages(conversation: Conversation, request: Request) -> None:
    """Leaves no call open: history itself never runs."""
    if not request.messages:
        raise HttpError(400, "The request has no messages, and no approvals.")
    refusals = [messages.result_of(call.call_id, messages.REFUSED, True) for call in conversation.state.waiting]
    new = _without_repeats(conversation, request.messages)
    conversation.add(*refusals, *new)
    conversation.state.waiting, conversation.state.unseen = [], 0
    missing = messages.unanswered(conversation.history) if _is_result(request.messages[-1]) else []
    conversation.history = messages.paired(conversation.history)
    kept = set(map(id, conversation.history))
    if stray := next((message for message in new if id(message) not in kept), None):
        raise HttpError(400, f"The tool message for {stray.call_id[:100]!r} answers no call that is still open.")
    if missing:
        raise HttpError(400, f"The call {missing[0].id[:100]!r} has no tool message; send all results together.")
    if not any(message.role == "user" for message in conversation.history):
        raise HttpError(400, "The conversation has no user message.")


def _without_repeats(conversation: Conversation, sent: list[Message]) -> list[Message]:
    """After a run that failed, its caller may send results again that are stored already."""
    history = conversation.history
    failed = history and _is_result(history[-1]) and not conversation.state.waiting
    stored = {result.call_id: result for result in filter(_is_result, history)} if failed else {}
    return list(dropwhile(lambda message: stored.get(message.call_id) == message, sent))
