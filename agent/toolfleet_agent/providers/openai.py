"""OpenAI's chat completions, as Azure, Gemini, Ollama, vLLM and llama.cpp speak them too."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from typing import Any
from urllib.parse import urlsplit

import openai

from toolfleet_agent.messages import Call, Message, to_json
from toolfleet_agent.providers.base import Model, Prompt, Reply
from toolfleet_api.config import Json

# What some servers want back with a message that made calls.
_ECHOED = frozenset(("extra_content", "reasoning_content", "reasoning_details"))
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
        native = message.native if own else {}
        return {"role": "assistant", "content": message.text or None, "tool_calls": calls} | native

    async def assemble(self, events: AsyncIterator[Json], say: Callable[[str], None]) -> Json:
        message = _Pieces()
        calls: list[_CallPieces] = []
        by_index: dict[object, _CallPieces] = {}
        finish = usage = None
        async for chunk in events:
            usage = chunk.get("usage") or usage
            for choice in chunk.get("choices") or ():
                finish, delta = choice.get("finish_reason") or finish, choice.get("delta") or {}
                message.add(text := _text(delta), delta)
                if text:
                    say(text)
                for part in delta.get("tool_calls") or ():
                    call = by_index.get(part.get("index"))
                    if call is None or call.ends_before(part):
                        calls.append(call := _CallPieces(part.get("id")))
                        by_index[part.get("index")] = call
                    function = part.get("function") or {}
                    call.name = function.get("name") or call.name
                    call.add(_arguments(function), part)
        if finish is None:
            raise ConnectionError("the stream ended before the answer did")
        whole = {"content": message.text(), "tool_calls": [call.whole() for call in calls], **message.echoed()}
        return {"choices": [{"message": whole, "finish_reason": finish}], "usage": usage}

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


def _text(wire: Json) -> str:
    content = wire.get("content") or wire.get("refusal") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _arguments(function: Json) -> str:
    arguments = function.get("arguments") or ""
    return arguments if isinstance(arguments, str) else to_json(arguments)


def _echoed(wire: Json) -> Json:
    return {key: value for key, value in wire.items() if key in _ECHOED and value}


class _Pieces:
    """A streamed message or call. It is joined once, at the end, so that its cost stays linear."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._echoes: dict[str, list[Any]] = defaultdict(list)

    def add(self, text: str, delta: Json) -> None:
        self._texts.append(text)
        if not _ECHOED.isdisjoint(delta):
            for key, value in _echoed(delta).items():
                self._echoes[key].append(value)

    def text(self) -> str:
        return "".join(self._texts)

    def echoed(self) -> Json:
        return {key: _joined(values) for key, values in self._echoes.items()}


class _CallPieces(_Pieces):
    def __init__(self, call_id: str | None) -> None:
        super().__init__()
        self._id, self.name = call_id, ""

    def ends_before(self, part: Json) -> bool:
        """Gemini gives each call whole, and the same index or none."""
        if part.get("id"):
            return bool(part["id"] != self._id)
        return part.get("index") is None and bool((part.get("function") or {}).get("name"))

    def whole(self) -> Json:
        return {"id": self._id, "function": {"name": self.name, "arguments": self.text()}, **self.echoed()}


def _joined(values: list[Any]) -> object:
    match values[0]:
        case str():
            return "".join(values)
        case list():
            return [item for value in values for item in value]
    return values[-1]
