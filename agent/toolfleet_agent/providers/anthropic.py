"""Anthropic's Messages API."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable

import anthropic

from toolfleet_agent.messages import Call, Message, to_json
from toolfleet_agent.names import legal
from toolfleet_agent.providers.base import Model, ModelFailed, Prompt, Reply
from toolfleet_api.config import Json

MAX_TOKENS = 8192  # the API has no default
_STOPS = {"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "content_filter"}
_RENAMED = {name: name for name in ("temperature", "top_p", "max_tokens")} | {"max_completion_tokens": "max_tokens"}
_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Anthropic(Model):
    sdk = anthropic
    client_class = anthropic.AsyncAnthropic
    path = "/v1/messages"

    def client_options(self, url: str | None, key: str) -> Json:
        return {"base_url": url and url.rstrip("/").removesuffix("/v1"), "open_telemetry": False}

    def request(self, prompt: Prompt, stream: bool) -> Json:
        messages: list[Json] = []
        for message in prompt.history:
            role, blocks = "assistant" if message.role == "assistant" else "user", self._blocks(message)
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += blocks
            elif blocks:
                messages.append({"role": role, "content": blocks})
        body = {"max_tokens": MAX_TOKENS} | _parameters(prompt.parameters) | self.config.parameters
        body |= {"model": self.config.name, "messages": messages, "stream": stream}
        if prompt.system:
            body["system"] = prompt.system
        if tools := prompt.tools("anthropic"):
            body["tools"] = tools
        else:
            body.pop("tool_choice", None)
        return body

    def _blocks(self, message: Message) -> list[Json]:
        if message.role == "tool":
            result = {"tool_use_id": legal(message.call_id), "content": message.text, "is_error": message.error}
            return [{"type": "tool_result", **result}]
        uses: list[Json] = [
            {"type": "tool_use", "id": legal(call.id), "name": call.legal_name(), "input": call.parsed() or {}}
            for call in message.calls
        ]
        if message.native and message.author == self.author:  # thinking goes back unchanged, and in its place
            blocks = [uses.pop(0) if b["type"] == "tool_use" else b for b in message.native["content"]]
        else:
            blocks = [*map(_part, message.parts or [{"type": "text", "text": message.text}]), *uses]
        blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        # The API refuses empty text. Without the user's turn, it would carry on with its own last answer.
        return blocks or ([{"type": "text", "text": "(empty)"}] if message.role == "user" else [])

    async def assemble(self, events: AsyncIterator[Json], say: Callable[[str], None]) -> Json:
        response: Json = {}
        blocks: dict[int, Json] = {}
        pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        async for event in events:
            if event["type"] == "message_start":
                response = event["message"]
            elif event["type"] == "content_block_start":
                blocks[event["index"]] = event["content_block"]
            elif event["type"] == "content_block_delta":
                for key in event["delta"].keys() & {"text", "thinking", "signature", "partial_json"}:
                    pieces[event["index"], key].append(event["delta"][key])
                if text := event["delta"].get("text"):
                    say(text)
            elif event["type"] == "message_delta":
                counted = {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
                response |= event["delta"] | {"usage": response.get("usage", {}) | counted}
        if not response.get("stop_reason"):
            raise ConnectionError("the stream ended before the answer did")
        for (index, key), parts in pieces.items():
            blocks[index][key] = blocks[index].get(key, "") + "".join(parts)
        return response | {"content": list(blocks.values())}

    def read(self, response: Json) -> Reply:
        blocks, usage = response["content"], response.get("usage") or {}
        calls = [
            Call(id=b.get("id") or "", name=b["name"], arguments=b.get("partial_json") or to_json(b.get("input", {})))
            for b in blocks
            if b["type"] == "tool_use"
        ]
        thinks = calls and any(block["type"] not in ("text", "tool_use") for block in blocks)
        layout = [{"type": "tool_use"} if block["type"] == "tool_use" else block for block in blocks]
        message = Message(
            role="assistant",
            text="".join(block["text"] for block in blocks if block["type"] == "text"),
            calls=calls,
            native={"content": layout} if thinks else {},
            author=self.author,
        )
        stop = _STOPS.get(response.get("stop_reason") or "", "answer")
        return Reply(message, stop, sum(usage.get(key) or 0 for key in _INPUT), usage.get("output_tokens") or 0)


def _part(part: Json) -> Json:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "text", "text": text}
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            return {"type": "image", "source": _source(url)}
        case {"type": "file", "file": {"file_data": str(url)}}:
            return {"type": "document", "source": _source(url)}
    raise ModelFailed(f"Anthropic's API has no match for content of type {part['type'][:40]!r}.")


def _source(url: str) -> Json:
    media_type, inline, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "base64", "media_type": media_type, "data": data} if inline else {"type": "url", "url": url}


def _parameters(asked: Json) -> Json:
    body = {theirs: asked[ours] for ours, theirs in _RENAMED.items() if ours in asked}
    if stop := asked.get("stop"):
        body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    match asked.get("response_format"):
        case {"json_schema": {"schema": schema}}:
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    match asked.get("tool_choice"):
        case {"function": {"name": name}}:
            body["tool_choice"] = {"type": "tool", "name": name}
        case "required":
            body["tool_choice"] = {"type": "any"}
        case "none":
            return body | {"tool_choice": {"type": "none"}}
    if asked.get("parallel_tool_calls") is False:
        body.setdefault("tool_choice", {"type": "auto"})["disable_parallel_tool_use"] = True
    return body
