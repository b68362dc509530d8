"""Properties of the framing, however the bytes are cut."""

import contextlib
import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolfleet_gateway.framing import Events, Lines, TooLarge
from toolfleet_gateway.messages import MAX_DEPTH, check_depth, encode, parse, single_line
from toolfleet_runtime import mcp

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
cuts = st.lists(st.integers(0, 200), max_size=12)
lines = st.binary(max_size=20).map(lambda data: data.translate(None, b"\r\n"))
texts = st.text('[]{}"\\\n\rux é😀', max_size=8)
values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


def fed(reader, data, at):
    edges = sorted({0, len(data), *(cut for cut in at if cut < len(data))})
    return [item for start, end in itertools.pairwise(edges) for item in reader.feed(data[start:end])]


def depth(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if inner is None else 1 + max(map(depth, inner), default=0)


@quick
@given(st.lists(lines), cuts, st.integers(0, 20))
def test_lines_come_out_whole_or_are_refused_at_the_limit(sent, at, limit):
    too_long = any(len(line) > limit for line in sent)
    with pytest.raises(TooLarge) if too_long else contextlib.nullcontext():
        assert fed(Lines(limit), b"".join(line + b"\n" for line in sent), at) == sent


@quick
@given(st.lists(st.lists(lines.filter(bool), min_size=1, max_size=3)), st.sampled_from([b"\n", b"\r\n", b"\r"]), cuts)
def test_events_come_out_whole_with_any_line_ending(events, end, at):
    fields = [line for parts in events for line in (b": comment", b"id: 1", *(b"data: " + part for part in parts), b"")]
    assert fed(Events(), b"".join(line + end for line in fields), at) == [(b"message", b"\n".join(e)) for e in events]


@quick
@given(values, st.sampled_from([None, 1]), st.booleans())
def test_a_payload_keeps_its_meaning_on_one_line(value, indent, ascii_only):
    message = {"jsonrpc": "2.0", "id": 1, "method": "m", "params": {"value": value}}
    line = single_line(encode(parse(json.dumps(message, indent=indent, ensure_ascii=ascii_only).encode())))
    assert json.loads(line) == message
    assert len(line.splitlines()) == 1


@quick
@given(st.integers(0, 70), st.integers(0, 3), st.binary(max_size=4))
def test_a_damaged_message_is_read_or_refused_cleanly(at, removed, inserted):
    whole = b'{"jsonrpc":"2.0","id":1,"method":"m","params":{"a":["\\ud83d",1.5]}}'
    try:
        message = parse(whole[:at] + inserted + whole[at + removed :])
    except mcp.RpcError as error:
        assert error.code in (mcp.PARSE_ERROR, mcp.INVALID_REQUEST)
    else:
        assert isinstance(json.loads(encode(message)), dict)


@quick
@given(values, st.integers(MAX_DEPTH - 3, MAX_DEPTH))
def test_depth_is_measured_exactly(value, wrappers):
    data = b"[" * wrappers + json.dumps(value).encode() + b"]" * wrappers
    with pytest.raises(mcp.RpcError) if wrappers + depth(value) > MAX_DEPTH else contextlib.nullcontext():
        check_depth(data)


@quick
@given(st.text("a =?\t\r\n\x7fé😀") | st.sampled_from(["=?base64?YQ==?=", " a", "a\r\nb: c"]))
def test_any_name_survives_a_header(name):
    assert (header := mcp.encode_header(name)).isprintable()
    assert mcp.decode_header(header.encode("ascii")) == name
