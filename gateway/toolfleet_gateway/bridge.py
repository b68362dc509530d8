"""Carries a request between a client and a server of different eras.

A legacy server asks its client questions in the middle of a call. A modern one ends the call with `input_required`,
and expects it again with the answers. Each is played to the other here.
"""

import asyncio
import functools
from collections.abc import Awaitable, Callable

from msgspec import Raw

from toolfleet_gateway.calls import Call
from toolfleet_gateway.link import Link
from toolfleet_gateway.messages import Fields, Message, ServerError, field
from toolfleet_gateway.replicas import Replicas
from toolfleet_gateway.wire import spawn
from toolfleet_runtime import mcp
from toolfleet_runtime.mcp import RpcError

MAX_ROUNDS = 32
STATE_PREFIX = "toolfleet."
RESOURCE_NOT_FOUND = -32002  # the modern era uses INVALID_PARAMS
_CACHEABLE = ("/list", "resources/read", "server/discover")


def for_client(call: Call, result: Fields) -> Fields:
    """The result as the client's era has it."""
    if call.client.modern:
        result.setdefault("resultType", "complete")
        if call.method.endswith(_CACHEABLE) and field(result, "resultType") == "complete":
            result.setdefault("ttlMs", 0)
            result["cacheScope"] = "private"  # what a caller sees depends on its grants
    elif "resultType" in result:
        del result["resultType"]
        if isinstance(content := result.get("structuredContent"), Raw) and memoryview(content)[0] != ord("{"):
            del result["structuredContent"]  # only an object is legal here; `content` says the same
    return result


def recode(call: Call, error: RpcError) -> None:
    """Gives the error the code that the client's era has for it."""
    if call.client.modern and error.code == RESOURCE_NOT_FOUND and call.method == "resources/read":
        error.code = mcp.INVALID_PARAMS


class Paused:
    """A call to a legacy server, seen by a modern client as several rounds."""

    def __init__(self, call: Call, work: Callable[[], Awaitable[Fields]]) -> None:
        self.call = call
        self.questions: dict[str, tuple[Fields, asyncio.Future[Message]]] = {}
        self.news = asyncio.Event()
        self._count = 0
        call.ask = self._ask
        self.task = spawn(self._run(work))

    async def _run(self, work: Callable[[], Awaitable[Fields]]) -> Fields:
        try:
            return await work()
        finally:
            self.news.set()
            for _, answer in self.questions.values():
                if not answer.done():
                    answer.set_exception(RpcError(mcp.INTERNAL_ERROR, "The call has ended."))

    def _ask(self, method: str, params: Fields | None) -> asyncio.Future[Message]:
        self._count += 1
        answer: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self.questions[f"question-{self._count}"] = {"method": method, "params": params or {}}, answer
        self.news.set()
        return answer

    def open_questions(self) -> Fields:
        return {key: question for key, (question, answer) in self.questions.items() if not answer.done()}


class Bridge:
    def __init__(self, replicas: Replicas) -> None:
        self._replicas = replicas
        self._paused: dict[str, Paused] = {}

    def request(self, link: Link, call: Call, timeout: float, schema: object = None) -> Awaitable[Fields]:
        client = call.client
        if link.modern and not client.modern:
            return self._answer_rounds(link, call, timeout, schema)
        if link.modern or not link.questions.capabilities:
            return link.request(call.method, call.params, timeout, call, schema)
        if client.modern and call.method in mcp.NAMED_BY:
            return self._next_round(Paused(call, lambda: _interactive(link, call, timeout)))
        if client.session:
            call.ask = functools.partial(client.session.ask, call.outlet)
        return _interactive(link, call, timeout)

    async def _answer_rounds(self, link: Link, call: Call, timeout: float, schema: object) -> Fields:
        result = await link.request(call.method, call.params, timeout, call, schema)
        for _ in range(MAX_ROUNDS):
            if field(result, "resultType") != "input_required":
                return result
            call.asked = True
            params = call.params | {key: result[key] for key in ("requestState",) if key in result}
            if isinstance(questions := field(result, "inputRequests"), dict):
                try:
                    async with asyncio.timeout(timeout):
                        params["inputResponses"] = {key: await _ask_legacy(call, one) for key, one in questions.items()}
                except TimeoutError:
                    raise RpcError(mcp.TIMED_OUT, f"The client did not answer within {timeout:g} s.") from None
            result = await link.request(call.method, params, timeout, call, schema)
        raise RpcError(mcp.INTERNAL_ERROR, f"The server still needed input after {MAX_ROUNDS} rounds.")

    async def _next_round(self, paused: Paused) -> Fields:
        try:
            while not paused.task.done() and not paused.open_questions():
                paused.news.clear()
                await paused.news.wait()
        except asyncio.CancelledError:
            paused.task.cancel()
            raise
        if paused.task.done():
            return paused.task.result()
        state = STATE_PREFIX + self._replicas.sign(paused.call.client.owner).decode()
        self._paused[state] = paused
        # The result is kept for a while, since the server may give up waiting and finish.
        forget = functools.partial(asyncio.get_running_loop().call_later, 60, self._paused.pop, state, None)
        paused.task.add_done_callback(lambda _: state in self._paused and forget())
        return {"resultType": "input_required", "inputRequests": paused.open_questions(), "requestState": state}

    async def resume(self, call: Call, state: str) -> Fields:
        paused = self._paused.get(state)
        first = paused and (paused.call.client.owner, paused.call.method, paused.call.name)
        if not paused or first != (call.client.owner, call.method, call.name):
            raise RpcError(
                mcp.INVALID_PARAMS, "The requestState is used up, or is not this call's. Start the call again."
            )
        del self._paused[state]
        paused.call.outlet, paused.call.meta = call.outlet, call.meta
        answers = field(call.params, "inputResponses")
        for key, answer in answers.items() if isinstance(answers, dict) else ():
            if key in paused.open_questions() and isinstance(answer, dict):
                paused.questions.pop(key)[1].set_result(Message(result=answer))
        return await self._next_round(paused)


def paused_state(call: Call) -> str | None:
    """The `requestState` of a request, if the gateway made it."""
    state = field(call.params, "requestState") if "requestState" in call.params else None
    return state if isinstance(state, str) and state.startswith(STATE_PREFIX) else None


async def _interactive(link: Link, call: Call, timeout: float) -> Fields:
    await link.questions.take_turn(call)
    link.questions.begin(call)
    result = await link.request(call.method, call.params, timeout, call)
    link.questions.finish(call)
    return result


async def _ask_legacy(call: Call, question: object) -> Fields | None:
    method = str(question.get("method")) if isinstance(question, dict) else ""
    capability, session = method.partition("/")[0], call.client.session
    if not isinstance(question, dict) or not session or capability not in call.client.capabilities:
        required: Fields = {"requiredCapabilities": {capability: {}}}
        raise RpcError(mcp.MISSING_CAPABILITY, f"The server needs {capability[:40]}, which the client lacks.", required)
    params = question.get("params")
    if isinstance(params, dict) and params.get("mode") == "url":
        params.setdefault("elicitationId", str(id(params)))  # required in the legacy era
    answer = await session.ask(call.outlet, method, params)
    if answer.error:
        raise ServerError(answer.error)
    return answer.result
