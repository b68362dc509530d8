import pytest

from toolfleet_cli.source import Source
from toolfleet_cli.terminal import Failure

HEAD = "apiVersion: toolfleet.dev/v1alpha1\nkind: MCPServer\nmetadata: {name: time}\n"
CLEAN = HEAD + "spec:\n  uvx: {package: time}\n  args: [時間, '2024-01-01', '12:30']\n"
BOMB = "kind: ConfigMap\na0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


def load(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Source([str(path)]).load().resources


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        f"# first\n---\n---\n{CLEAN}  env:\n---\n# last\n",
        CLEAN.replace("'", ""),
        f"{CLEAN}---\napiVersion: v1\nkind: Service\nmetadata: {{name: other}}\n",
        "kind: List\nitems:\n- " + CLEAN.replace("\n", "\n  "),
    ],
    ids=["bom", "utf-16", "crlf", "comments and blanks", "unquoted dates", "other kinds", "list"],
)
def test_a_manifest_saved_another_way_means_the_same(fleet, saved):
    assert load(fleet, saved) == load(fleet, CLEAN)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (CLEAN + "  replica: 2\n", "MCPServer time: spec.replica: no such field"),
        (CLEAN + "  image: x\n", "set exactly one of image, uvx, npx, url"),
        (CLEAN + "  env: [{name: PORT, value: 80}]\n", "spec.env.0.value: must be a string"),
        (CLEAN + "  args: []\n", "line 7, is not valid YAML: args is set twice"),
        (f"{CLEAN}---\n{CLEAN}", "defined twice"),
        (CLEAN.replace("MCPServer", "McpServer"), "kind"),
        ('{"mcpServers": {}}', "toolfleet import"),
        ("", "no MCPServer or Agent"),
        (b"name: caf\xe9", "not UTF-8"),
        ("- " * 5000, "nests too deeply"),
        (BOMB, "more than 1,000,000 values"),
        (CLEAN.replace("name: time", "name: My_Time"), "metadata.name: use up to 50 of a-z"),
    ],
    ids=range(12),
)
def test_a_bad_manifest_gets_a_message_with_the_cause(fleet, content, said):
    with pytest.raises(Failure, match=said):
        load(fleet, content)


@pytest.mark.parametrize(
    "data", ["stringData: {key: hunter2: x}", "data: {key: hunter2!}", "stringData: {a: *hunter2}"]
)
def test_an_error_never_quotes_a_secret(fleet, data):
    with pytest.raises(Failure) as raised:
        load(fleet, f"kind: Secret\nmetadata: {{name: s}}\n{data}\n")
    assert "hunter2" not in raised.value.message
