"""The tools, resources and prompts that the official conformance suite expects of a server."""

import base64
import hmac
import io
import json
import os
import re
import struct
import time
import wave
import zlib

from kit import Error, NeedsInput, Server, text

server = Server("conformance")
KEY = os.urandom(16)


def _png():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"\0\xff\0\0")) + chunk(b"IEND", b"")


def _wav():
    with wave.open(buffer := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(b"\x80" * 8)
    return buffer.getvalue()


def words(value):
    return {"type": "text", "text": value}


def embedded(uri, content, kind="text/plain"):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": kind, "text": content}}


def elicit(message, **properties):
    schema = {"type": "object", "properties": properties}
    return {"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}}


def sample(prompt):
    messages = [{"role": "user", "content": words(prompt)}]
    return {"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": 100}}


def sealed(step):
    return f"{step}.{hmac.digest(KEY, step.encode(), 'sha256').hex()}"


def step_of(request):
    state = request.params.get("requestState")
    if state is not None and state != sealed(state.partition(".")[0]):
        raise Error(-32602, "The requestState has been altered.")
    return state and state.partition(".")[0]


STRING = {"type": "string"}
IMAGE = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(_png()).decode()}
ROOTS = {"method": "roots/list", "params": {}}
NAME = elicit("What is your name?", name=STRING)
CONFIRM = elicit("Please confirm", ok={"type": "boolean"})
TITLED = [{"const": f"value{n}", "title": f"Option {n}"} for n in (1, 2, 3)]
CHOICES = {"type": "string", "enum": ["option1", "option2", "option3"]}
DEFAULTS = elicit(
    "Check the defaults",
    name={"type": "string", "default": "John Doe"},
    age={"type": "integer", "default": 30},
    score={"type": "number", "default": 95.5},
    status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
    verified={"type": "boolean", "default": True},
)
ENUMS = elicit(
    "Choose",
    untitledSingle=CHOICES,
    titledSingle={"type": "string", "oneOf": TITLED},
    legacyEnum=CHOICES | {"enumNames": ["One", "Two", "Three"]},
    untitledMulti={"type": "array", "items": CHOICES},
    titledMulti={"type": "array", "items": {"anyOf": TITLED}},
)
FIXED = {
    "test_simple_text": text("This is a simple text response for testing."),
    "test_image_content": {"content": [IMAGE]},
    "test_audio_content": {
        "content": [{"type": "audio", "mimeType": "audio/wav", "data": base64.b64encode(_wav()).decode()}]
    },
    "test_embedded_resource": {"content": [embedded("test://embedded-resource", "An embedded resource.")]},
    "test_multiple_content_types": {
        "content": [words("Three kinds:"), IMAGE, embedded("test://mixed", "{}", "application/json")]
    },
    "test_error_handling": text("This tool always fails.") | {"isError": True},
}
ASKING = {
    "test_elicitation_sep1034_defaults": {"form": DEFAULTS},
    "test_elicitation_sep1330_enums": {"form": ENUMS},
    "test_streaming_elicitation": {"form": NAME},
    "test_input_required_result_elicitation": {"user_name": NAME},
    "test_input_required_result_sampling": {"capital_question": sample("What is the capital of France?")},
    "test_input_required_result_list_roots": {"client_roots": ROOTS},
}
ASKING_WITH_STATE = {
    "test_input_required_result_request_state": {"confirm": CONFIRM},
    "test_input_required_result_tampered_state": {"confirm": CONFIRM},
    "test_input_required_result_multiple_inputs": {
        "user_name": NAME,
        "greeting": sample("Greet"),
        "client_roots": ROOTS,
    },
}


def ask_with_state(request):
    step = step_of(request)
    answers = request.ask(sealed("asked"), **ASKING_WITH_STATE[request.params["name"]])
    return text(f"{'state-ok' if step == 'asked' else 'no state'}: {answers}")


for names, handler in [
    (FIXED, lambda request: FIXED[request.params["name"]]),
    (ASKING, lambda request: text(request.ask(**ASKING[request.params["name"]]))),
    (ASKING_WITH_STATE, ask_with_state),
]:
    for name in names:
        server.add("tools", name, handler, inputSchema={"type": "object"})


@server.tool()
def test_tool_with_logging(request):
    for line in ("Tool execution started", "Tool processing data", "Tool execution completed"):
        request.log(line)
        time.sleep(0.05)
    return text("Logged.")


server.add("tools", "test_logging_tool", test_tool_with_logging, inputSchema={"type": "object"})


@server.tool()
def test_tool_with_progress(request):
    for done in (0, 50, 100):
        request.progress(done, 100)
        time.sleep(0.05)
    return text("Done.")


@server.tool(prompt="string")
def test_sampling(request, prompt):
    return text(f"LLM response: {request.ask(answer=sample(prompt))['answer']['content']}")


@server.tool(message="string")
def test_elicitation(request, message):
    return text(f"User response: {request.ask(form=elicit(message, username=STRING, email=STRING))['form']}")


@server.tool()
def test_missing_capability(request):
    request.require("sampling")
    return text("The client can sample.")


@server.tool()
def test_input_required_result_multi_round(request):
    step = step_of(request)
    colour = elicit("Step 2: What is your favorite color?", color=STRING)
    if step != "two":
        request.ask(sealed("one"), step1=elicit("Step 1: What is your name?", name=STRING))
        raise NeedsInput({"step2": colour}, sealed("two"))
    return text(request.ask(sealed("two"), step2=colour))


@server.tool()
def test_input_required_result_capabilities(request):
    questions = {"sampling": sample("Greet"), "elicitation": NAME}
    return text(request.ask(**{key: questions[key] for key in questions if key in request.capabilities}))


@server.tool()
def test_trigger_tool_change(request):
    server.add("tools", "test_added_tool", lambda _: text("New."), inputSchema={"type": "object"})
    server.announce("tools/list_changed")
    return text("Changed.")


@server.tool()
def test_trigger_prompt_change(request):
    prompt("test_added_prompt", lambda _: [words("New.")])
    server.announce("prompts/list_changed")
    return text("Changed.")


def prompt(name, contents, *arguments):
    def get(request, **given):
        return {"messages": [{"role": "user", "content": content} for content in contents(request, **given)]}

    server.add("prompts", name, get, arguments=[{"name": argument, "required": True} for argument in arguments])


prompt("test_simple_prompt", lambda _: [words("This is a simple prompt for testing.")])
prompt("test_prompt_with_arguments", lambda _, arg1, arg2: [words(f"arg1='{arg1}', arg2='{arg2}'")], "arg1", "arg2")
prompt(
    "test_prompt_with_embedded_resource",
    lambda _, **given: [embedded(given["resourceUri"], "Embedded.")],
    "resourceUri",
)
prompt("test_prompt_with_image", lambda _: [IMAGE, words("Please analyze the image above.")])
prompt(
    "test_input_required_result_prompt",
    lambda request: [words(json.dumps(request.ask(user_context=elicit("Which context?", context=STRING))))],
)

RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "This is the content of the static text resource."},
    "test://static-binary": {"mimeType": "image/png", "blob": IMAGE["data"]},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Watched."},
}


def read(request):
    uri = request.params["uri"]
    if found := re.fullmatch(r"test://template/([^/]+)/data", uri):
        return {"contents": [{"uri": uri, "mimeType": "application/json", "text": json.dumps({"id": found[1]})}]}
    if uri not in RESOURCES:
        raise Error(-32602 if request.modern else -32002, "Resource not found", {"uri": uri})
    return {"contents": [{"uri": uri} | RESOURCES[uri]]}


for uri in RESOURCES:
    server.add("resources", uri, read, uri=uri)
server.add("resourceTemplates", "template", read, uriTemplate="test://template/{id}/data")
server.methods["resources/read"] = read
server.methods["completion/complete"] = lambda _: {"completion": {"values": ["paris"], "total": 1, "hasMore": False}}
server.main()
