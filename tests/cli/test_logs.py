import json
from urllib.parse import quote, quote_plus

import pytest

from toolfleet_cli.logs import log_reader

VALUE = 'blue "river"\\stone/é'


@pytest.mark.parametrize("spell", [str, repr, json.dumps, quote_plus, lambda text: quote(text, safe="")])
def test_a_secret_is_hidden_however_a_server_escapes_it(spell):
    line = log_reader([VALUE])(f"cannot use {spell(VALUE)} here".encode())
    assert line.replace('"', "").replace("'", "") == "cannot use [redacted] here"
