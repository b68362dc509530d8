import json
import os
from urllib.parse import quote, quote_plus

import pytest

from toolfleet_cli.logs import PIPE_SIZE, Tail, log_reader

VALUE = 'blue "river"\\stone/é'


@pytest.mark.parametrize(
    "spell",
    [str, repr, json.dumps, quote, quote_plus, lambda text: quote(text, safe=""), lambda text: repr(text.encode())[1:]],
)
def test_a_secret_is_hidden_however_a_server_escapes_it(spell):
    line = log_reader([VALUE])(f"cannot use {spell(VALUE)} here".encode())
    assert line.replace('"', "").replace("'", "") == "cannot use [redacted] here"


def test_a_secret_is_hidden_with_colour_codes_inside_it():
    line = b"\x1b[31mcannot\x1b[0m use horse-\x1b[1;36m1234\x1b[0m at db://me\x1b[4m:\x1b[mstaple@host"
    assert log_reader(["horse-1234"])(line) == "cannot use [redacted] at db://[redacted]@host"


def test_catching_up_takes_what_is_written_and_a_long_line_keeps_its_ends():
    (reading, writing), lines, half = os.pipe(), [], PIPE_SIZE // 2
    with open(reading, "rb", 0) as source, open(writing, "wb", 0) as sink:
        tail = Tail(source, lines.append)
        for data in (b"", b"one\ntw", b"o\n", b"x" * half, b"x" * half, b"cut" * 9, b"end\nlast"):
            sink.write(data)
            tail.catch_up()
        assert lines == [b"one", b"two", b"x" * PIPE_SIZE + b"end"]
        sink.close()
        tail.follow()
    tail.catch_up()
    assert lines[3:] == [b"last"]
