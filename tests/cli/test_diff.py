import json

import pytest

from tests.cli.harness import invoke


def tool(*required, description="Runs a query."):
    schema = {"type": "object", "properties": {"sql": {}, "limit": {}}, "required": required}
    return {"name": "query", "description": description, "inputSchema": schema}


@pytest.fixture
def diff(tmp_path):
    def run(old, new, *options):
        for name, content in (("old", old), ("new", new)):
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return invoke("diff", tmp_path / "old", tmp_path / "new", *options)

    return run


def test_a_breaking_change_exits_with_1_and_is_named(diff):
    result = diff({"tools": [tool("sql")]}, {"tools": [tool("sql", "limit")]})
    assert (result.exit_code, result.stdout) == (1, "query: argument limit is now required\n")


def test_a_compatible_change_exits_with_0_whichever_form_the_files_have(diff):
    result = diff(
        [tool("sql") | {"server": "a", "held": ["the tool was removed"]}], {"result": {"tools": [tool()]}}, "-o", "json"
    )
    assert (result.exit_code, json.loads(result.stdout)) == (0, {"compatible": True, "changes": []})


def test_rewording_counts_only_when_pinned(diff):
    old, new = [tool()], [tool(description="Other words.")]
    assert (diff(old, new).exit_code, diff(old, new, "--pin-descriptions").exit_code) == (0, 1)


@pytest.mark.parametrize("bad", ["", "{", "{}", '{"tools": [1]}', "[" * 100_000, [tool(), tool()]], ids=range(6))
def test_a_file_that_cannot_be_compared_is_no_verdict(diff, bad):
    result = diff([tool()], bad)
    assert (result.exit_code, result.stdout, "new" in result.stderr) == (2, "", True)
