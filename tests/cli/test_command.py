import json
import os
import subprocess
import urllib.error
import urllib.request

import pytest
from click.testing import CliRunner

from tests.cli.harness import COMMAND, invoke, server, started, toolfleet, write
from tests.support import free_port, listening, server_command, wait_until
from toolfleet_cli.commands import cli
from toolfleet_runtime import mcp


@pytest.mark.parametrize("command", [[], *([name] for name in cli.commands)], ids=str)
def test_help_is_what_click_would_print_and_does_not_load_it(command):
    """If they differ, run `make generate`."""
    done = toolfleet(*command, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.stdout == CliRunner().invoke(cli, [*command, "--help"], prog_name="toolfleet").stdout
    assert "toolfleet_cli.main" in done.stderr and "click" not in done.stderr


def test_help_after_other_words_is_still_given():
    assert toolfleet("-n", "team", "call", "a", "--help").stdout == toolfleet("call", "-h").stdout
    assert toolfleet("cal", "--help").returncode == 2


def test_as_a_plugin_it_calls_itself_kubectl_toolfleet():
    plugin = COMMAND[0].removesuffix("toolfleet") + "kubectl-toolfleet"
    assert subprocess.check_output([plugin, "call", "-h"], text=True).startswith("Usage: kubectl toolfleet call")


def test_every_command_takes_the_options_of_kubectl():
    for command in cli.commands.values():
        assert {"-n", "--context", "-f", "-o"} <= {flag for param in command.params for flag in param.opts}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["call", "a", "b", "{x"], "must be a JSON object"),
        (["call", "a", "b", "[1]"], "must be a JSON object"),
        (["tools", "a,b"], "is not a name"),
        (["tools", "mcpserver/a"], "Give the name alone"),
        (["connect", "a", "team/b"], "Give the name alone, not team/b"),
        (["ask", "a", "-f", "-"], "Standard input carries the questions"),
        (["call", "a", "b", "-", "-f", "-"], "Standard input carries the arguments"),
        (["diff", "-", "-"], "standard input is empty"),
        (["serve"], "-f FILE"),
        (["approve", "a", "-f", "x"], "leave out -f"),
        (["gateway", "--port", "1", "--", "cat"], "--token-file or --no-auth"),
        (["gateway", "--port", "1", "--no-auth"], "a command after --, or --url"),
    ],
)
def test_a_mistake_on_the_command_line_exits_with_2(arguments, said):
    result = invoke(*arguments, stdin="[]")
    assert (result.exit_code, said in result.stderr) == (2, True)


def test_without_kubectl_it_points_to_local_mode():
    done = toolfleet("tools", env=os.environ | {"PATH": ""})
    assert done.returncode == 1
    assert "kubectl is not on PATH" in done.stderr and "-f FILE" in done.stderr


def test_the_shell_completes_the_names_of_servers(fleet):
    write(fleet, server("alpha"), server("beta"))
    words = {"_TOOLFLEET_COMPLETE": "bash_complete", "COMP_WORDS": f"toolfleet call -f {fleet} al", "COMP_CWORD": "4"}
    assert toolfleet(env=os.environ | words).stdout == "plain,alpha\n"
    assert "_TOOLFLEET_COMPLETE" in invoke("completion", "zsh").stdout


def test_the_gateway_alone_answers_only_the_token_of_its_file(tmp_path):
    def echo(token):
        headers, body = mcp.stateless_request("tools/call", {"name": "echo", "arguments": {"text": "hi"}})
        request = urllib.request.Request(f"http://127.0.0.1:{port}/mcp", body, headers | {"authorization": token})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)["result"]["content"][0]["text"]

    port, file = free_port(), tmp_path / "token"
    file.write_bytes(b"\xef\xbb\xbfopen-sesame\r\n")
    with started("gateway", "--port", port, "--token-file", file, "--", *server_command("echo")):
        wait_until(lambda: listening(port))
        assert echo("Bearer open-sesame") == "hi"
        with pytest.raises(urllib.error.HTTPError, match="401"):
            echo("Bearer other")


@pytest.mark.parametrize("content", ["", "\n", "one\ntwo\n"])
def test_a_token_file_without_exactly_one_token_starts_no_gateway(tmp_path, content):
    (tmp_path / "token").write_text(content)
    result = invoke("gateway", "--port", 0, "--token-file", tmp_path / "token", "--", "cat")
    assert (result.exit_code, "must hold one bearer token" in result.stderr) == (1, True)
