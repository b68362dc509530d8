"""Names, schemas, results and histories, as pure functions."""

import jsonschema_rs
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from toolfleet_agent import content, messages
from toolfleet_agent.messages import Call, Message
from toolfleet_agent.names import LEGAL, function_name
from toolfleet_agent.schemas import portable
from toolfleet_agent.toolbox import Toolbox
from toolfleet_agent.tools import Tool

quickly = settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=[HealthCheck.too_slow])
NUMBER, STRING = {"type": "integer"}, {"type": "string"}


def having(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def test_names_are_legal_and_distinct():
    servers = ["", "a", "a-b", "a/b", "1ns/b", "s" * 50]
    names = ["x", "a__x", "get.item", "get_item", "get/item", "查询", "搜索", "n" * 128, "n" * 127, "search_tools", "1"]
    toolbox = Toolbox(Tool(server, name, "", {}, None) for server in servers for name in names)
    assert len(toolbox.tools) == len(servers) * len(names) and all(map(LEGAL.fullmatch, toolbox.tools))
    assert function_name("shop", "get_item") == "shop__get_item"


def test_too_many_definitions_for_openai_are_refused():
    toolbox = Toolbox(Tool("s", f"t{number}", "", {}, None) for number in range(129))
    assert len(toolbox.definitions("anthropic")) == 129
    with pytest.raises(ValueError, match="128"):
        toolbox.definitions("openai")


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"oneOf": [having("id", "a", id=NUMBER, a=STRING), having("id", id=STRING)]}, {"id": "x"}, {"a": "x"}),
        ({"allOf": [having("a", a=NUMBER), having(a={"minimum": 3})]}, {"a": 3}, {"a": 2}),
        ({"$ref": "#/$defs/n", "$defs": {"n": having("v", v=NUMBER, next={"$ref": "#/$defs/n"})}}, {"v": 1}, {}),
        ({"anyOf": [having(a=NUMBER), having(b={"$ref": "#/anyOf/0/properties/a"})]}, {"b": 1}, {"b": "x"}),
        (having(pair={"type": "array", "items": [NUMBER, STRING]}), {"pair": [1, "x"]}, {"pair": ["x", 1]}),
        (having(page={"minimum": 0, "exclusiveMinimum": True}), {"page": 1}, {"page": 0}),
        (having("oneOf", oneOf=STRING, items=NUMBER, type=STRING), {"oneOf": "x"}, {"oneOf": 1}),
        ({"if": having("a"), "then": having("b", b=NUMBER)}, {}, {"b": "x"}),
        (
            {"allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"$ref": "#/$defs/b"}, "b": having(x=NUMBER)}},
            {},
            {"x": ""},
        ),
    ],
)
def test_a_converted_schema_keeps_its_meaning(schema, valid, invalid):
    plain, _ = portable(schema)
    assert plain["type"] == "object" and not plain.keys() & {"oneOf", "anyOf", "allOf", "$ref", "if"}
    assert jsonschema_rs.is_valid(plain, valid) and not jsonschema_rs.is_valid(plain, invalid)


def test_what_the_root_cannot_say_is_said_in_words():
    schema = having(a=NUMBER, b=NUMBER) | {"not": {"required": ["a", "b"]}}
    described = Tool("s", "t", "Does it.\x1b", schema, None).definition("anthropic")["description"]
    assert described.startswith("Does it.\\x1b") and '{"not":{"required":["a","b"]}}' in described


def test_an_array_gets_the_items_that_openai_insists_on():
    assert portable(having(a={"type": ["array", "null"]}))[0]["properties"]["a"]["items"] == {}


keywords = st.sampled_from(["properties", "anyOf", "allOf", "$ref", "items", "required", "type", "$defs", "then"])
junk = st.recursive(
    st.sampled_from([None, True, 1, "#/$defs/x", "#/allOf/0", "array"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keywords, inner, max_size=3),
    max_leaves=8,
)


@quickly
@given(junk)
def test_no_schema_breaks_the_conversion(schema):
    plain, _ = portable(schema)
    assert plain["type"] == "object" and isinstance(plain["properties"], dict)


@pytest.mark.parametrize(
    ("blocks", "structured", "seen"),
    [
        ([{"type": "text", "text": '{ "a": 1 }'}], {"a": 1}, '{ "a": 1 }'),
        ([{"type": "text", "text": "5"}], {"result": 5}, "5"),
        ([{"type": "text", "text": "Found one."}], {"a": 1}, 'Found one.\n{"a":1}'),
        (
            [{"type": "image", "mimeType": "image/png", "data": "AAAA"}],
            None,
            "[image/png content of about 3 bytes, not shown]",
        ),
        ([{"type": "resource", "resource": {"uri": "a:b", "text": "inside"}}, 7], None, "inside"),
        (None, None, "(no output)"),
    ],
)
def test_a_result_is_seen_whole_and_once(blocks, structured, seen):
    assert content.of_result({"content": blocks, "structuredContent": structured}) == seen


ids, words = st.sampled_from("abc"), st.integers(0, 3000).map(lambda size: "x" * size)
any_message = st.one_of(
    words.map(lambda text: Message(role="user", text=text)),
    st.builds(messages.result_of, ids, words),
    st.sets(ids).map(lambda some: Message(role="assistant", calls=[Call(id=i, name="f", arguments="") for i in some])),
)


@quickly
@given(st.lists(any_message, max_size=12), st.lists(any_message, max_size=8))
def test_any_history_is_made_valid_and_fits(before, after):
    fitted = messages.fit(messages.paired([*before, Message(role="user", text="?"), *after]), 1000)
    assert messages.paired(fitted) == fitted and sum(message.size() for message in fitted) <= 1000
    assert any(message.role == "user" for message in fitted)
