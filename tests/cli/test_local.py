import contextlib
import functools
import json
import os
import signal
import socket
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil
import pytest

from tests.cli.harness import resource, server, started, toolfleet, write
from tests.support import alive, free_port, wait_until
from toolfleet_cli import tools
from toolfleet_cli.call import call, call_tool
from toolfleet_cli.endpoint import Connection, Endpoint
from toolfleet_cli.fleet import Survey
from toolfleet_cli.local import Local
from toolfleet_cli.source import Source
from toolfleet_cli.status import status
from toolfleet_cli.terminal import Failure, suggest

CRASH = resource(
    "MCPServer",
    "broken",
    image="x",
    command=["sh", "-c", 'echo "no disk for $KEY at db://me:horse@host" >&2; exit 1'],
    env=[{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "a"}}}],
)


def ask(connection, tool, **arguments):
    answer = call_tool(connection, {"name": tool, "arguments": arguments}, {}, print)
    return answer["result"]["content"][0]["text"] if "result" in answer else answer


def caller(served):
    """Calls the first server that `serve` has printed."""

    def use(tool, token=None, **arguments):
        headers = {"authorization": f"Bearer {token or Path(served['tokenFile']).read_text()}"}
        with contextlib.closing(Connection(Endpoint(url, urlsplit(url).port, headers), "zoo")) as connection:
            return ask(connection, tool, **arguments)

    url = served["endpoints"][0]["url"]
    return use


def from_secret(variable, key):
    return {"name": variable, "valueFrom": {"secretKeyRef": {"name": "keys", "key": key}}}


def test_a_call_prints_inert_text_starts_only_its_server_and_says_that_nothing_is_sandboxed(fleet):
    write(fleet, server("echo", "echo"), CRASH)
    done = toolfleet("-f", fleet, "call", "echo", "echo", "-", stdin=json.dumps({"text": "時間\x1b[2J"}))
    assert (done.returncode, done.stdout) == (0, "時間\\x1b[2J\n")
    assert "nothing is sandboxed" in done.stderr and "broken" not in done.stderr


def test_a_listing_names_the_server_that_failed_hides_its_secret_and_lists_the_rest(fleet, monkeypatch):
    monkeypatch.setenv("KEYS_A", "open-sesame")
    write(fleet, server("echo", "echo", "--tools", "2", tools=[{"name": "*_1", "enabled": False}]), CRASH)
    done = toolfleet("tools", "-f", fleet, "-o", "json")
    assert [(tool["server"], tool["name"]) for tool in json.loads(done.stdout)] == [("echo", "echo")]
    assert done.returncode == 1
    assert "MCPServer broken is not ready" in done.stderr and "no disk for [redacted]" in done.stderr
    assert "open-sesame" not in done.stderr


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_crash_is_shown_with_its_last_words_also_if_a_child_lives_on(fleet, transport):
    spec = {"transport": "http", "port": free_port()} if transport == "http" else {}
    line = "sleep 600 & printf 'boom\\n\\n \\nlast' >&2; exit 3"
    write(fleet, resource("MCPServer", "broken", image="x", command=["sh", "-c", line], **spec))
    assert "code 3.\n  | boom\n  | last\n" in toolfleet("tools", "-f", fleet).stderr


def test_a_call_that_crashes_its_server_shows_the_log_without_earlier_calls(fleet):
    with contextlib.closing(Local([str(write(fleet, server("zoo", "zoo", "--banner")))], None)) as local:
        call(local, "zoo", "echo", {"text": "hi"}, as_json=False)
        with pytest.raises(Failure, match=r"(?s)exit code 3.*\| a line on standard error") as caught:
            call(local, "zoo", "crash", {}, as_json=False)
    assert "audit" not in caught.value.message


def test_errors_of_a_tool_and_unknown_names_are_failures(fleet, capsys):
    with contextlib.closing(Local([str(write(fleet, server("zoo")))], None)) as local:
        for where, tool, arguments, said in [
            ("zoo", "fail", {}, "It failed."),
            ("zoo", "fail", {"code": 7}, "It failed."),
            ("zoo", "echo", {}, "text"),
            ("zoo", "eho", {}, "Did you mean echo"),
            ("zo", "echo", {}, "Did you mean zoo"),
        ]:
            with pytest.raises(Failure, match=said):
                call(local, where, tool, arguments, as_json=False)
        call(local, "zoo", "slow", {"seconds": 0, "steps": 2}, as_json=False)
    printed = capsys.readouterr()
    assert printed.out == "done\n" and "[1/2]" in printed.err


def test_the_table_of_tools_puts_required_arguments_first_and_marks_what_is_held(capsys):
    schema = {"properties": {"head": {}, "path": {}, "tail": {}}, "required": ["path"]}
    listed = [{"name": "read", "inputSchema": schema}, {"name": "read_all", "description": "Reads."}]
    fleet = SimpleNamespace(survey=lambda _: Survey({"files": listed}, {"files": ["read_all: the tool was removed"]}))
    tools.list_tools(fleet, None, as_json=False)
    _, read, read_all = capsys.readouterr().out.splitlines()
    assert read.endswith("path [head] [tail]") and read_all.endswith("[held: the tool was removed] Reads.")


def test_an_empty_listing_says_where_it_looked_beside_its_json(capsys):
    fleet = SimpleNamespace(survey=lambda _: Survey({}), standings=lambda _: [], place=lambda: "the void")
    for command in (tools.list_tools, status):
        command(fleet, None, as_json=True)
        printed = capsys.readouterr()
        assert printed.out == "[]\n" and printed.err.endswith(" in the void.\n")


def test_a_hint_gives_each_name_that_is_close():
    known = ["convert_time", "get_current_time", "send_email"]
    assert suggest("get_time", known) == " Did you mean convert_time or get_current_time?"


def test_a_listing_names_a_suspended_server_and_is_no_failure(fleet):
    done = toolfleet("tools", "-f", write(fleet, server("asleep", suspend=True)))
    assert (done.returncode, "MCPServer asleep is not ready. It is suspended." in done.stderr) == (0, True)


def test_status_gives_the_cause_the_masked_log_and_the_fix(fleet, monkeypatch, capsys):
    def shown():
        status(local, None, as_json=False)
        return "no disk" in (text := capsys.readouterr().out) and text

    monkeypatch.setenv("KEYS_A", "open-sesame")
    with contextlib.closing(Local([str(write(fleet, CRASH))], None)) as local:
        text = wait_until(shown)
    assert "no disk for [redacted] at db://[redacted]@host" in text
    assert "  Cause: The server" in text and "  Fix:   Correct what the log shows" in text


@pytest.mark.parametrize(("program", "transport"), [("$(A)", "stdio"), ("./$(A)", "stdio"), ("./$(A)", "http")])
def test_a_command_that_cannot_run_is_named_without_the_secret_in_it(fleet, monkeypatch, program, transport):
    monkeypatch.setenv("KEYS_A", "open-sesame")
    spec = {"transport": "http", "port": free_port()} if transport == "http" else {}
    write(fleet, resource("MCPServer", "broken", image="x", command=[program], env=[from_secret("A", "a")], **spec))
    with contextlib.closing(Local([str(fleet)], None)) as local:
        (cause,) = local.standings("broken")[0].causes
    assert "open-sesame" not in cause and ("$(A)" in cause or "./[redacted]" in cause)


def test_a_server_gets_its_own_secrets_and_files_but_not_the_users_variables(fleet, monkeypatch):
    monkeypatch.setenv("KEYS_B", "from the environment")
    monkeypatch.setenv("OPENAI_API_KEY", "private")
    secret = {"kind": "Secret", "metadata": {"name": "keys"}, "data": {"a": "b25l"}}
    env = [from_secret("A", "a"), from_secret("B", "b"), {"name": "C", "value": "$(A) $$(A)"}]
    mounted = {
        "volumes": [{"name": "keys", "secret": {"secretName": "keys"}}],
        "volumeMounts": [{"name": "keys", "mountPath": "/keys"}],
    }
    write(fleet, secret, server("zoo", env=[*env, {"name": "D", "value": "/keys/a"}], **mounted))
    with contextlib.closing(Local([str(fleet)], None)) as local, local.connection("server", "zoo") as connection:
        seen = json.loads(ask(connection, "environment"))
        assert Path(seen["D"]).read_text() == "one"
    assert (seen["A"], seen["B"], seen["C"]) == ("one", "from the environment", "one $(A)")
    assert "OPENAI_API_KEY" not in seen
    assert not os.path.exists(seen["D"])


def test_status_says_why_each_server_cannot_run(fleet):
    escaping = {"name": "v", "configMap": {"name": "c", "items": [{"key": "k", "path": "../../out"}]}}
    write(
        fleet,
        {"kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"k": "v"}},
        resource("MCPServer", "image", image="x"),
        server("keyless", env=[from_secret("TOKEN_A", "a")]),
        server("asleep", suspend=True),
        server("escaping", volumes=[escaping], volumeMounts=[{"name": "v", "mountPath": "/v"}]),
    )
    with contextlib.closing(Local([str(fleet)], None)) as local:
        found = {standing.name: standing for standing in local.standings(None)}
        with pytest.raises(Failure, match=r"no MCPServer or Agent imag in the manifests\. Did you mean image"):
            local.standings("imag")
    assert "spec.command" in found["image"].fixes[0]
    assert "$KEYS_A or $TOKEN_A" in found["keyless"].fixes[0]
    assert "suspended" in found["asleep"].causes[0]
    assert "cannot put key k" in found["escaping"].causes[0]


def test_a_server_that_speaks_http_is_started_beside_its_gateway(fleet):
    port = free_port()
    write(fleet, server("web", "zoo", "--http", str(port), transport="http", port=port))
    with contextlib.closing(Local([str(fleet)], None)) as local, local.connection("server", "web") as connection:
        assert ask(connection, "echo", text="hi") == "hi"


def test_serve_follows_edits_keeps_running_through_a_bad_one_and_leaves_nothing_when_killed(fleet, tmp_path):
    write(fleet, server("zoo"))
    log = tmp_path / "log"
    with log.open("w") as errors, started("serve", "-f", fleet, "-o", "json", stderr=errors) as process:
        first = json.loads(process.stdout.readline())
        use = caller(first)
        pid = json.loads(use("state"))["pid"]
        assert "error" in use("state", token="wrong")

        fleet.write_text("kind: [")
        wait_until(lambda: "Keeping what runs" in log.read_text())
        write(fleet, server("zoo", tools=[{"name": "echo", "enabled": False}]), server("echo", "echo"))
        assert [found["ready"] for found in json.loads(process.stdout.readline())["endpoints"]] == [True, True]
        assert "error" in use("echo", text="hi")
        assert json.loads(use("state"))["pid"] == pid

        write(fleet, server("zoo"))
        assert [found["name"] for found in json.loads(process.stdout.readline())["endpoints"]] == ["zoo"]
        assert "[echo] The server's process ended" not in log.read_text()

        use("fork")
        family = psutil.Process(process.pid).children(recursive=True)
        pids = {child.pid for child in family}
        listening = {s.laddr.ip for s in psutil.net_connections() if s.pid in pids and s.status == "LISTEN"}
        assert listening == {"127.0.0.1"}
        process.kill()
    wait_until(lambda: not any(alive(child.pid) for child in family))
    wait_until(lambda: not Path(first["tokenFile"]).parent.exists())


def test_serve_says_that_it_restarts_a_crashed_server_and_shows_its_words_once(fleet, tmp_path):
    spec = {"image": "x", "command": ["sh", "-c", "echo boom; exit 3"], "transport": "http", "port": free_port()}
    write(fleet, resource("MCPServer", "broken", **spec))
    log = tmp_path / "log"
    with log.open("w") as errors, started("serve", "-f", fleet, stderr=errors):
        wait_until(lambda: "[broken] Its process exited with code 3. Starting it again." in log.read_text())
    assert "[broken] boom" in log.read_text() and "| boom" not in log.read_text()


def test_serve_keeps_the_gateway_of_an_http_server_that_crashes(fleet):
    def gateways():
        return [child for child in psutil.Process(process.pid).children() if "toolfleet_gateway" in child.cmdline()]

    port = free_port()
    write(fleet, server("zoo", "zoo", "--http", str(port), transport="http", port=port))
    with started("serve", "-f", fleet, "-o", "json") as process:
        use, (gateway,) = caller(json.loads(process.stdout.readline())), gateways()
        assert "error" in use("crash")
        wait_until(lambda: use("echo", text="back") == "back")
        assert gateways() == [gateway]


def test_the_log_of_a_crash_has_no_lines_of_an_earlier_start(fleet):
    def crashing(words):
        spec = {"command": ["sh", "-c", f"echo {words}; exit 3"], "transport": "http", "port": free_port()}
        return write(fleet, resource("MCPServer", "broken", image="x", **spec))

    with contextlib.closing(Local([str(crashing("old"))], None)) as local:
        wait_until(lambda: "old" in local.standings("broken")[0].log)
        with local.supervisor.changed:
            local.supervisor.apply(Source([str(crashing("new"))], "default").load())
        wait_until(lambda: "new" in local.standings("broken")[0].log)
        assert "old" not in local.standings("broken")[0].log


def test_an_edit_keeps_what_was_piped_in_and_one_that_needs_a_taken_port_changes_nothing(fleet, tmp_path, monkeypatch):
    def edit(said, *documents):
        write(fleet, *documents)
        wait_until(lambda: any(said in line for line in told))
        return [found["name"] for found in local.endpoints()]

    told, (first, _, taken) = [], free_ports_in_a_row(3)
    monkeypatch.setattr("toolfleet_cli.local.tell", told.append)
    idle = functools.partial(server, suspend=True)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=(json.dumps(idle("piped")),)).start()
    with (
        socket.create_server(("127.0.0.1", taken)),
        contextlib.closing(Local([str(write(fleet, idle("one"))), str(pipe)], None, first_port=first)) as local,
    ):
        local.endpoints()
        threading.Thread(target=local.follow, args=(local.endpoints,), daemon=True).start()
        assert edit("Reloading", idle("one", args=["changed"])) == ["one", "piped"]
        assert edit(f"Keeping what runs. Cannot listen on port {taken}", idle("two")) == ["one", "piped"]


def free_ports_in_a_row(count):
    while True:
        ports = [free_port() for _ in range(count)]
        if ports[-1] - ports[0] == count - 1:
            return ports


def test_ctrl_c_ends_a_call_that_waits_for_a_silent_server(fleet):
    def sleeping():
        with contextlib.suppress(psutil.NoSuchProcess):
            return [child for child in psutil.Process(process.pid).children(recursive=True) if child.name() == "sleep"]

    write(fleet, resource("MCPServer", "silent", image="x", command=["sleep", "600"]))
    default = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with started("call", "-f", fleet, "silent", "any", preexec_fn=default) as process:
        children = wait_until(sleeping)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    wait_until(lambda: not any(alive(child.pid) for child in children))


def test_a_dead_port_forward_without_tls_is_noticed_before_a_request_is_sent(fleet):
    with socket.create_server(("127.0.0.1", 0)) as forward:
        threading.Thread(target=lambda: forward.accept()[0].close()).start()
        with pytest.raises(ConnectionError):
            Connection(Endpoint("http://pod/mcp", forward.getsockname()[1], {}, forwarded=True), "pod")
    with contextlib.closing(Local([str(write(fleet, server("echo", "echo")))], None)) as local:
        living = replace(local.endpoint("server", "echo"), forwarded=True)
        with contextlib.closing(Connection(living, "echo")) as connection:
            assert ask(connection, "echo", text="hi") == "hi"
