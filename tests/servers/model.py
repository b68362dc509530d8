"""A scripted stand-in for a language model, on the standard library alone: `python model.py PORT [ADDRESS]`.

It speaks OpenAI's `/v1/chat/completions` and Anthropic's `/v1/messages`, streaming or not, and refuses with a 400 what
they refuse: illegal tool names and schemas, and a history in which calls and results do not pair up.

The last user message is the script, a JSON list with one step for each model request:

    [{"call": "query_db", "with": {"sql": "SELECT 1"}}, {"say": "It is {last}."}]

    {"call": NAME, "with": ARGUMENTS}   calls the offered tool NAME or SERVER__NAME; if there is none, NAME as it is.
                                        A string as ARGUMENTS is sent raw.
    {"calls": [{"call": ...}, ...]}     calls several at once
    {"say": TEXT}                       answers; beside a call, says that first

In TEXT, and in the strings of ARGUMENTS, these are filled in:

    {last}      the last tool result          {results}   all results since the script, one a line
    {tools}     the offered names, by commas  {system}    the system prompt
    {users}     all user messages, one a line {model}     the model's name

A step may also have:

    "sleep": SECONDS    "forever": true (every later request gets this step)    "tokens": N (the usage to report)
    "think": TEXT       signed reasoning, which the next request must send back unchanged
    "fail": STATUS      an error that quotes the API key; with "times": N, "model": NAME, "retryAfter": SECONDS
    "break": true       a stream ends half-way
    "together": N       no answer comes before N such requests are under way at once

Past the script's end it says {results}. To a message that is no script it says "You said: MESSAGE".
`GET /requests` gives the last 20 requests, each as {"headers", "body", "path"}.
"""

import contextlib
import json
import re
import sys
import threading
import time
import uuid
from collections import Counter, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Invalid(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Invalid(message)


def text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or [])


def pieces(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]


class OpenAI:
    @staticmethod
    def tools(body):
        require(0 < len(body.get("tools", [None])) <= 128, "tools must have 1 to 128 entries")
        return [(tool["function"]["name"], tool["function"].get("parameters")) for tool in body.get("tools", [])]

    @staticmethod
    def turns(body):
        """Each as (role, text, call ids, signed)."""
        for message in body["messages"]:
            calls = message.get("tool_calls") or []
            for call in calls:
                require(re.fullmatch(r"[\w-]{1,64}", call["function"]["name"], re.ASCII), "illegal name in a call")
                require(isinstance(json.loads(call["function"]["arguments"]), dict), "arguments must be an object")
            ids = [message["tool_call_id"]] if message["role"] == "tool" else [call["id"] for call in calls]
            signed = any(call.get("extra_content") == {"google": {"thought_signature": "signed"}} for call in calls)
            yield message["role"], text_of(message.get("content")), ids, signed

    @staticmethod
    def whole(text, calls, thought, tokens):
        extra = {"extra_content": {"google": {"thought_signature": "signed"}}} if thought else {}
        message = {"role": "assistant", "content": text or None}
        if calls:
            message["tool_calls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}, **extra}
                for id, name, arguments in calls
            ]
        return {
            "id": "chatcmpl-scripted",
            "object": "chat.completion",
            "created": 0,
            "model": "scripted",
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": {"prompt_tokens": tokens - 1, "completion_tokens": 1, "total_tokens": tokens},
        }

    @staticmethod
    def events(whole):
        def chunk(delta, finish=None):
            return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        head = {"id": whole["id"], "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
        (choice,) = whole["choices"]
        chunks = [
            chunk({"role": "assistant"}),
            *(chunk({"content": p}) for p in pieces(choice["message"]["content"] or "")),
        ]
        for index, call in enumerate(choice["message"].get("tool_calls", [])):
            parts = [{**call, "function": {"name": call["function"]["name"], "arguments": ""}}]
            parts += [{"function": {"arguments": piece}} for piece in pieces(call["function"]["arguments"])]
            chunks += [chunk({"tool_calls": [{"index": index, **part}]}) for part in parts]
        chunks += [chunk({}, choice["finish_reason"]), {**head, "choices": [], "usage": whole["usage"]}]
        return [f"data: {json.dumps(chunk)}\n\n" for chunk in chunks] + ["data: [DONE]\n\n"]


class Anthropic:
    @staticmethod
    def tools(body):
        require("max_tokens" in body, "max_tokens is required")
        return [(tool["name"], tool["input_schema"]) for tool in body.get("tools", [])]

    @staticmethod
    def turns(body):
        yield "system", text_of(body.get("system")), [], False
        for message in body["messages"]:
            role, content = message["role"], message["content"]
            require(role in ("user", "assistant") and content, "a message needs a known role, and content")
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            require(all(block.get("text", "x").strip() for block in blocks), "text blocks must not be empty")
            for block in blocks:
                if block["type"] == "tool_result":
                    yield "tool", text_of(block.get("content")), [block["tool_use_id"]], False
                elif role == "user" and block["type"] == "text":
                    yield role, block["text"], [], False
            if role == "assistant":
                ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
                yield role, text_of(blocks), ids, blocks[0].get("signature") == "signed"

    @staticmethod
    def whole(text, calls, thought, tokens):
        content = [{"type": "thinking", "thinking": thought, "signature": "signed"}] if thought else []
        content += [{"type": "text", "text": text}] if text else []
        content += [{"type": "tool_use", "id": id, "name": name, "input": json.loads(raw)} for id, name, raw in calls]
        return {
            "id": "msg_scripted",
            "type": "message",
            "role": "assistant",
            "model": "scripted",
            "content": content,
            "stop_reason": "tool_use" if calls else "end_turn",
            "usage": {"input_tokens": tokens - 1, "output_tokens": 1},
        }

    @staticmethod
    def events(whole):
        start = {**whole, "content": [], "stop_reason": None, "usage": {**whole["usage"], "output_tokens": 0}}
        events = [{"type": "message_start", "message": start}, {"type": "ping"}]
        for index, block in enumerate(whole["content"]):
            if block["type"] == "tool_use":
                empty = {**block, "input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(json.dumps(block["input"]))]
            else:
                kind = block["type"]
                empty = {"type": kind, kind: ""}
                deltas = [{"type": f"{kind}_delta", kind: piece} for piece in pieces(block[kind])]
                deltas += [{"type": "signature_delta", "signature": "signed"}] if kind == "thinking" else []
            events.append({"type": "content_block_start", "index": index, "content_block": empty})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        end = {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": 1}}
        return [f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in (*events, end, {"type": "message_stop"})]


def check(tools, turns):
    require(len({name for name, _ in tools}) == len(tools), "tool names must be unique")
    for name, schema in tools:
        require(re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}", name), f"illegal tool name {name!r}")
        require(schema.get("type") == "object" and "properties" in schema, f"{name}: the root must be an object")
        require(not schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}, f"{name}: illegal keyword at the root")
    waiting = []
    for role, _, ids, _ in turns:
        if role == "tool":
            require(ids[0] in waiting, "a tool result answers no call")
            waiting.remove(ids[0])
        else:
            require(not waiting, "a tool call has no result")
            waiting = list(ids)
    require(not waiting, "a tool call has no result")


def next_step(message, replies):
    """`replies` says, for each reply since the message, whether it came back signed."""
    try:
        script = json.loads(message)
    except ValueError:
        script = None
    if not isinstance(script, list):
        return {"say": "You said: {message}"}
    for step, signed in zip(script, replies, strict=False):
        require(signed or "think" not in step, "the reasoning was not sent back unchanged")
        if step.get("forever"):
            return step
    return script[len(replies)] if len(replies) < len(script) else {"say": "{results}"}


def fill(value, facts):
    if isinstance(value, dict):
        return {key: fill(item, facts) for key, item in value.items()}
    if isinstance(value, str) and not value.startswith("[{"):  # a script for another agent stays as it is
        return re.sub(r"\{(\w+)\}", lambda found: facts.get(found[1], found[0]), value)
    return value


def call_of(call, names, facts):
    wanted, arguments = call["call"], fill(call.get("with", {}), facts)
    name = wanted if wanted in names else next((name for name in names if name.endswith(f"__{wanted}")), wanted)
    return f"call_{uuid.uuid4().hex[:12]}", name, arguments if isinstance(arguments, str) else json.dumps(arguments)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_GET(self):
        self.reply(200, json.dumps(list(self.server.requests)))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append({"path": self.path, "headers": headers, "body": body})
        try:
            self.answer(Anthropic if "/messages" in self.path else OpenAI, body)
        except (Invalid, ValueError, KeyError) as error:
            self.refuse(400, repr(error))

    def answer(self, wire, body):
        tools, turns = wire.tools(body), list(wire.turns(body))
        check(tools, turns)
        users = [index for index, turn in enumerate(turns) if turn[0] == "user"]
        require(users, "there is no user message")
        message, since = turns[users[-1]][1], turns[users[-1] :]
        step = next_step(message, [signed for role, _, _, signed in since if role == "assistant"])
        time.sleep(step.get("sleep", 0))
        if count := step.get("together"):
            self.server.barriers.setdefault(count, threading.Barrier(count)).wait()
        if "fail" in step and step.get("model", body["model"]) == body["model"]:
            self.server.failures[message] += 1
            if self.server.failures[message] <= step.get("times", float("inf")):
                key = self.headers["x-api-key"] or self.headers["authorization"]
                return self.refuse(step["fail"], f"Scripted failure for {key}", step.get("retryAfter"))
        names, results = [name for name, _ in tools], [text for role, text, _, _ in since if role == "tool"]
        facts = {
            "last": results[-1] if results else "",
            "results": "\n".join(results),
            "tools": ",".join(names),
            "system": "\n".join(text for role, text, _, _ in turns if role == "system"),
            "users": "\n".join(turns[index][1] for index in users),
            "model": body["model"],
            "message": message,
        }
        calls = [call_of(call, names, facts) for call in step.get("calls", [step] if "call" in step else [])]
        whole = wire.whole(fill(step.get("say", ""), facts), calls, step.get("think"), step.get("tokens", 10))
        if not body.get("stream"):
            return self.reply(200, json.dumps(whole))
        events = wire.events(whole)
        return self.reply(
            200, "".join(events[: len(events) // 2] if step.get("break") else events), "text/event-stream"
        )

    def refuse(self, status, message, retry_after=None):
        error = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
        self.reply(status, json.dumps(error), retry_after=retry_after)

    def reply(self, status, text, kind="application/json", retry_after=None):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        if retry_after is not None:
            self.send_header("retry-after", str(retry_after))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, port=0, address="127.0.0.1"):
        super().__init__((address, port), Handler)
        self.requests, self.failures, self.barriers = deque(maxlen=20), Counter(), {}

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):  # clients hang up on purpose
            super().handle_error(request, client_address)


@contextlib.contextmanager
def scripted_model(tls=None):
    with Server() as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


if __name__ == "__main__":
    Server(int(sys.argv[1]), *sys.argv[2:3]).serve_forever()
