"""OpenAI's chat completions, as Azure, Gemini, Ollama, vLLM and llama.cpp speak them too."""

from collections.abc import AsyncIterator
from urllib.parse import urlsplit

import openai

from toolfleet_agent.messages import Call, Message, to_json
from toolfleet_agent.providers.base import Model, OnText, Prompt, Reply
from toolfleet_api.config import Json

# What some servers want back with a message that made calls.
_ECHOED = ("extra_content", "reasoning_content", "reasoning_details")
_TOKEN_LIMITS = {"max_tokens", "max_completion_tokens"}
_NEED_TOOLS = ("tool_choice", "parallel_tool_calls")


class OpenAI(Model):
    sdk = openai
    client_class = openai.AsyncOpenAI
    path = "/chat/completions"

    def client_options(self, url: str | None, key: str) -> Json:
        azure = (urlsplit(url or "").hostname or "").endswith((".azure.com", ".azure.us", ".azure.cn"))
        return {"base_url": url, "default_headers": {"api-key": key} if azure else None}

    def request(self, prompt: Prompt, stream: bool) -> Json:
        fixed = self.config.parameters
        overruled = _TOKEN_LIMITS if fixed.keys() & _TOKEN_LIMITS else ()
        body = {key: value for key, value in prompt.parameters.items() if key not in overruled} | fixed
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        body |= {
            "model": self.config.name,
            "messages": [*system, *map(self._message, prompt.history)],
            "stream": stream,
        }
        if tools := prompt.tools("openai"):
            body["tools"] = tools
        else:
            body = {key: value for key, value in body.items() if key not in _NEED_TOOLS}
        return {"stream_options": {"include_usage": True}} | body if stream else body

    def _message(self, message: Message) -> Json:
        if message.role == "tool":
            text = f"Error: {message.text}" if message.error else message.text
            return {"role": "tool", "tool_call_id": message.call_id, "content": text}
        if not message.calls:
            return {"role": message.role, "content": message.parts or message.text}
        own = message.author == self.author
        calls = [_call(call) | (call.native if own else {}) for call in message.calls]
        return {"role": "assistant", "content": message.text or None, "tool_calls": calls} | (
            message.native if own else {}
        )

    async def assemble(self, events: AsyncIterator[Json], on_text: OnText) -> Json:
        texts: list[str] = []
        calls: list[Json] = []
        by_index: dict[object, Json] = {}
        message: Json = {}
        finish = usage = None
        async for chunk in events:
            usage = chunk.get("usage") or usage
            for choice in chunk.get("choices") or ():
                finish, delta = choice.get("finish_reason") or finish, choice.get("delta") or {}
                if text := _text(delta):
                    texts.append(text)
                    await on_text(text)
                _extend(message, delta)
                for part in delta.get("tool_calls") or ():
                    call = by_index.get(part.get("index"))
                    # Gemini gives each call whole, and the same index or none.
                    if call is None or _begins_another(part, call):
                        call = by_index[part.get("index")] = {"id": part.get("id"), "name": "", "pieces": []}
                        calls.append(call)
                    function = part.get("function") or {}
                    call["name"] = function.get("name") or call["name"]
                    call["pieces"].append(_arguments(function))
                    _extend(call, part)
        if finish is None:
            raise ConnectionError("the stream ended before the answer did")
        tool_calls = [
            call | {"function": {"name": call["name"], "arguments": "".join(call["pieces"])}} for call in calls
        ]
        message |= {"content": "".join(texts), "tool_calls": tool_calls}
        return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}

    def read(self, response: Json) -> Reply:
        choice, usage = response["choices"][0], response.get("usage") or {}
        wire, finish = choice["message"], choice.get("finish_reason")
        if finish in ("error", "abort"):  # how some compatible servers fail after their status 200
            raise ConnectionError(f"it broke off with the finish_reason {finish}")
        calls = [
            Call(
                id=str(c.get("id") or ""),
                name=str(c["function"].get("name") or ""),
                arguments=_arguments(c["function"]),
                native=_echoed(c),
            )
            for c in wire.get("tool_calls") or ()
        ]
        message = Message(
            role="assistant", text=_text(wire), calls=calls, native=_echoed(wire) if calls else {}, author=self.author
        )
        stop = finish if finish in ("length", "content_filter") else "answer"
        return Reply(message, stop, usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0)


def _call(call: Call) -> Json:
    # Servers that parse the history refuse it if an earlier call was malformed. The call's result quotes the text.
    arguments = call.arguments if call.arguments.strip() and call.parsed() is not None else "{}"
    return {"id": call.id, "type": "function", "function": {"name": call.legal_name(), "arguments": arguments}}


def _begins_another(part: Json, call: Json) -> bool:
    if part.get("id"):
        return bool(part["id"] != call["id"])
    return part.get("index") is None and bool((part.get("function") or {}).get("name"))


def _text(wire: Json) -> str:
    content = wire.get("content") or wire.get("refusal") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _arguments(function: Json) -> str:
    arguments = function.get("arguments") or ""
    return arguments if isinstance(arguments, str) else to_json(arguments)


def _echoed(wire: Json) -> Json:
    return {key: wire[key] for key in _ECHOED if wire.get(key)}


def _extend(whole: Json, delta: Json) -> None:
    for key in _ECHOED:
        if value := delta.get(key):
            whole[key] = whole[key] + value if key in whole and not isinstance(value, dict) else value
