"""The Agent as an OpenAI-compatible API."""

import re
import secrets
import time

import msgspec

from toolfleet_agent import handback
from toolfleet_agent.agent import Agent
from toolfleet_agent.chat_request import ChatRequest
from toolfleet_agent.exchange import Exchange
from toolfleet_agent.messages import Call, Message
from toolfleet_agent.runs import CONVERSATION_ID, Outcome
from toolfleet_api.config import Json
from toolfleet_runtime.asgi import HttpError

_FINISH = {"answer": "stop", "approval": "stop", "tool_calls": "tool_calls", "content_filter": "content_filter"}
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_CONVERSATIONS = "/v1/conversations/"


async def handle(agent: Agent, exchange: Exchange) -> None:
    route = exchange.verb, exchange.path
    if route == ("POST", "/v1/chat/completions"):
        return await _complete(agent, exchange)
    model: Json = {"id": agent.config.name, "object": "model", "created": 0, "owned_by": "toolfleet"}
    model["toolfleet"] = {"memory": agent.memory is not None, "description": agent.config.description}
    if route == ("GET", "/v1/models"):
        answer = {"object": "list", "data": [model]}
    elif route == ("GET", f"/v1/models/{agent.config.name}"):
        answer = model
    elif exchange.verb in ("GET", "DELETE") and exchange.path.startswith(_CONVERSATIONS):
        answer = await _conversation(agent, exchange, exchange.path.removeprefix(_CONVERSATIONS))
    else:
        raise HttpError(
            404, "An Agent serves POST /v1/chat/completions, GET /v1/models, /v1/conversations/ID and /mcp."
        )
    return await exchange.finish(msgspec.json.encode(answer))


async def refuse(exchange: Exchange, error: HttpError) -> None:
    kind = _ERROR_TYPES.get(error.status, "server_error" if error.status >= 500 else "invalid_request_error")
    body = msgspec.json.encode({"error": {"message": error.message, "type": kind, "param": None, "code": None}})
    # OpenAI's clients would repeat the request by themselves, and with it whatever the tools did.
    once = [(b"x-should-retry", b"false")] if exchange.ran else []
    await exchange.finish(body, error.status, [*error.headers, *once])


async def _complete(agent: Agent, exchange: Exchange) -> None:
    chat = await exchange.body(ChatRequest)
    head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": agent.config.name}
    await (_streamed if chat.stream else _whole)(agent, exchange, chat, head)


async def _whole(agent: Agent, exchange: Exchange, chat: ChatRequest, head: Json) -> None:
    request = chat.for_run(exchange.asker(chat.user or ""))
    steps: list[Json] = []

    async def keep(step: Json) -> None:
        steps.append(step)

    request.on_step = keep if chat.toolfleet.steps else None
    outcome = await exchange.attend(agent.run(request), stream=False)
    message = _message(Message(role="assistant", text=outcome.text, calls=_handed_back(outcome)))
    choice = {"index": 0, "message": message, "finish_reason": _FINISH.get(outcome.stop, "length")}
    body = {"choices": [choice], "usage": _usage(outcome), "toolfleet": _extension(outcome, steps)}
    await exchange.finish(msgspec.json.encode({**head, "object": "chat.completion", **body}))


async def _streamed(agent: Agent, exchange: Exchange, chat: ChatRequest, head: Json) -> None:
    request = chat.for_run(exchange.asker(chat.user or ""))
    head, opening = head | {"object": "chat.completion.chunk"}, {"role": "assistant"}

    async def chunk(delta: Json, finish: str | None = None, **more: object) -> None:
        delta = opening | delta
        opening.clear()
        await exchange.event({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **more})

    request.on_step = (lambda step: chunk({}, toolfleet={"steps": [step]})) if chat.toolfleet.steps else None
    request.on_text = lambda text: chunk({"content": text})
    outcome = await exchange.attend(agent.run(request), stream=True)
    if calls := _handed_back(outcome):
        await chunk({"tool_calls": [{"index": index, **_call(call)} for index, call in enumerate(calls)]})
    await chunk({}, _FINISH.get(outcome.stop, "length"), toolfleet=_extension(outcome, []))
    if chat.stream_options and chat.stream_options.include_usage:
        await exchange.event({**head, "choices": [], "usage": _usage(outcome)})
    await exchange.finish(b"[DONE]")


def _handed_back(outcome: Outcome) -> list[Call]:
    if outcome.calls and outcome.unseen:
        return handback.wrap(outcome.calls, outcome.unseen)
    return outcome.calls


def _extension(outcome: Outcome, steps: list[Json]) -> Json:
    return {"stop": outcome.stop, "conversation": outcome.conversation, "approvals": outcome.approvals, "steps": steps}


async def _conversation(agent: Agent, exchange: Exchange, conversation_id: str) -> Json:
    memory, owner = agent.stored(), exchange.asker().key
    if re.match(CONVERSATION_ID, conversation_id):
        if exchange.verb == "DELETE":
            if await memory.delete(owner, conversation_id):
                return {"id": conversation_id, "deleted": True}
        elif (stored := await memory.load(owner, conversation_id)).history:
            history = list(map(_message, stored.history))
            return {"id": conversation_id, "messages": history, "approvals": stored.state.approvals()}
    raise HttpError(404, "You have no conversation with this id.")


def _message(message: Message) -> Json:
    wire: Json = {"role": message.role, "content": message.parts or message.text}
    if message.calls:
        wire |= {"content": message.text or None, "tool_calls": list(map(_call, message.calls))}
    return wire | ({"tool_call_id": message.call_id} if message.call_id else {})


def _call(call: Call) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _usage(outcome: Outcome) -> Json:
    used, made = outcome.input_tokens, outcome.output_tokens
    return {"prompt_tokens": used, "completion_tokens": made, "total_tokens": used + made}
