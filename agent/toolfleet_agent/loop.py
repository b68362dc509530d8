"""The ReAct loop: ask the model, make its calls, show it the results, until it answers or must stop."""

import asyncio
import secrets
from typing import Protocol

import msgspec

from toolfleet_agent import messages
from toolfleet_agent.conversation import Waiting
from toolfleet_agent.dispatch import Dispatch, Setting
from toolfleet_agent.instructions import Instructions
from toolfleet_agent.messages import Call, Message, result_of
from toolfleet_agent.models import Models
from toolfleet_agent.providers.base import Prompt, Reply
from toolfleet_agent.providers.streams import OnText
from toolfleet_agent.repeats import Repeats
from toolfleet_agent.runs import Outcome
from toolfleet_agent.turns import Turn
from toolfleet_api.text import one_line

_CUT = "Parts of this conversation were cut to fit the context."


class Equipment(Setting, Protocol):
    """Read anew at each step, so that a new config reaches a run that is under way."""

    models: Models
    instructions: Instructions


class Run:
    def __init__(self, agent: Equipment, turn: Turn) -> None:
        self._agent, self._request, self._conversation, self._save = agent, turn.request, turn.conversation, turn.save
        self._limits = agent.config.limits
        self._dispatch = Dispatch(agent, turn.request, turn.conversation)
        self._repeats = Repeats()
        self._outcome = Outcome()
        self._steps = 0
        self._was_cut = self._streamed = False
        # A conversation that only a pause has made is not the caller's history.
        self._caller_keeps_history = not turn.request.conversation or turn.conversation.state.unseen > 0

    async def finish(self) -> Outcome:
        try:
            async with asyncio.timeout(self._limits.timeout) as clock:
                await self._loop()
        except TimeoutError:
            if not clock.expired():
                raise
            await self._stop("timeout", f"it reached its time limit of {self._limits.timeout:g} s", messages.CUT_OFF)
        await self._save()
        self._outcome.conversation = self._conversation.id
        if unseen := self._conversation.state.unseen:
            self._outcome.unseen = self._conversation.history[-unseen:]
        return self._outcome

    async def _loop(self) -> None:
        instructions = await self._agent.instructions.get(self._agent.config)
        calls = messages.unanswered(self._conversation.history)  # there are some only after a pause
        while True:
            handed = [call for call in calls if self._is_callers(call)]
            await self._act([call for call in calls if call not in handed])
            if approvals := self._conversation.state.approvals():
                self._outcome.approvals = approvals
                wanted = ", ".join(dict.fromkeys(one_line(approval.tool, 100) for approval in approvals))
                return await self._end("approval", f"Waiting for approval to call {wanted}.")
            if handed:
                self._outcome.stop, self._outcome.calls = "tool_calls", handed
                return None
            reply = await self._think(instructions)
            calls, self._outcome.text = reply.message.calls, reply.message.text
            if not calls:
                self._outcome.stop = reply.stop
                return None
            if not all(map(self._is_callers, calls)) and (limit := self._limit_reached(calls)):
                return await self._stop(*limit, "The run ended before this call was made.")

    async def _think(self, instructions: str) -> Reply:
        conversation, request, dispatch = self._conversation, self._request, self._dispatch
        await dispatch.offer.choose(self._agent.toolbox, self._agent.config)
        history = messages.fit(conversation.history, self._limits.context_characters)
        if not self._was_cut and (conversation.partial or history is not conversation.history):
            self._was_cut = True
            await dispatch.note(_CUT)
        system = "\n\n".join(filter(None, [instructions, conversation.state.system, _CUT if self._was_cut else ""]))
        parameters = request.parameters
        if self._steps and not request.functions:  # a forced call at every step would never let the model answer
            parameters = {key: value for key, value in parameters.items() if key != "tool_choice"}
        prompt = Prompt(system, history, dispatch.offer.definitions, parameters)
        reply = await self._agent.models.complete(prompt, self._paragraph(), dispatch.note)
        reply = reply._replace(message=self._usable(reply))
        self._steps += 1
        self._outcome.input_tokens += reply.input_tokens
        self._outcome.output_tokens += reply.output_tokens
        self._add(reply.message)
        if reply.message.text and reply.message.calls and not request.on_text:
            await dispatch.step({"type": "thought", "text": reply.message.text})
        return reply

    async def _act(self, calls: list[Call]) -> None:
        if not calls:
            return
        state = self._conversation.state
        results: dict[str, Message | Waiting] = {}
        # Decisions are used up on disk before anything runs, so that no crash can lead to a second run.
        decided, state.waiting = {waiting.call_id: waiting for waiting in state.waiting}, []
        await self._save()

        async def settle(call: Call) -> None:
            results[call.id] = await self._dispatch.settle(call, decided.get(call.id))

        try:
            await (settle(calls[0]) if len(calls) == 1 else asyncio.gather(*map(settle, calls)))
            state.waiting = [held for call in calls if isinstance(held := results[call.id], Waiting)]
        finally:  # what has finished is kept, also when the run is cut off
            done = [(call, result) for call in calls if isinstance(result := results.get(call.id), Message)]
            self._add(*(result for _, result in done))
            await self._save()
        self._repeats.record([(call, result.text) for call, result in done])

    def _limit_reached(self, calls: list[Call]) -> tuple[str, str] | None:
        if self._repeats.stuck(calls):
            return "repeat", f"the model kept repeating the same call to {one_line(calls[0].name, 100)}"
        if self._steps >= self._limits.steps:
            return "steps", f"it reached its limit of {self._limits.steps} steps"
        if self._outcome.input_tokens + self._outcome.output_tokens >= self._limits.tokens:
            return "tokens", f"it reached its limit of {self._limits.tokens} tokens"
        return None

    async def _stop(self, stop: str, why: str, for_open_calls: str) -> None:
        self._conversation.state.waiting = []
        self._add(*(result_of(c.id, for_open_calls, True) for c in messages.unanswered(self._conversation.history)))
        self._add(Message(role="assistant", text=f"The run stopped without an answer: {why}."))
        await self._end(stop, self._conversation.history[-1].text)

    async def _end(self, stop: str, text: str) -> None:
        self._outcome.stop, self._outcome.text = stop, text
        if say := self._paragraph():
            await say(text)

    def _add(self, *added: Message) -> None:
        self._conversation.add(*added)
        if self._caller_keeps_history:
            self._conversation.state.unseen += len(added)

    def _is_callers(self, call: Call) -> bool:
        paused = any(waiting.call_id == call.id for waiting in self._conversation.state.waiting)
        return call.name in self._request.functions and not paused

    def _usable(self, reply: Reply) -> Message:
        """The message without calls that may be incomplete, and with ids that are unique, as not all servers' are."""
        if reply.stop != "answer":
            return Message(role="assistant", text=reply.message.text)
        taken, calls = {"", *(message.call_id for message in self._conversation.history)}, []
        for call in reply.message.calls:
            calls.append(msgspec.structs.replace(call, id=f"call_{secrets.token_hex(8)}") if call.id in taken else call)
            taken.add(call.id)
        return msgspec.structs.replace(reply.message, calls=calls)

    def _paragraph(self) -> OnText | None:
        """Streams text, set off from what earlier steps said."""
        on_text, gap = self._request.on_text, "\n\n" if self._streamed else ""
        if on_text is None:
            return None

        async def say(text: str) -> None:
            nonlocal gap
            text, gap, self._streamed = gap + text, "", True
            await on_text(text)

        return say
