import json
import os
import re
import shlex

import pytest
import yaml

from tests.cli.harness import invoke, toolfleet
from tests.support import server_command

PLANTED = "hunter2"
PLAIN = '{"mcpServers": {"時計 Clock": {"command": "uvx", "args": ["mcp-server-time"]}}}'


def run(document, *options):
    result = invoke("import", "-", *options, stdin=document if isinstance(document, bytes) else json.dumps(document))
    return list(yaml.safe_load_all(result.stdout)), result


def imported(settings, *options):
    objects, result = run({"mcpServers": {"s": settings}}, *options)
    return objects[-1]["spec"], result


def line(text, **settings):
    command, *arguments = text.split()
    return {"command": command, "args": arguments, **settings}


def reference(key, name="s"):
    return {"secretKeyRef": {"name": f"{name}-credentials", "key": key}}


@pytest.mark.parametrize(
    ("settings", "spec"),
    [
        (line("uvx time --zone=UTC"), {"uvx": {"package": "time"}, "args": ["--zone=UTC"]}),
        (
            line("uvx -n --from a --with b<2,>1,c x"),
            {"uvx": {"package": "a", "executable": "x", "with": ["b<2,>1", "c"]}},
        ),
        (line("/opt/bin/uv tool run --python 3.12 a"), {"uvx": {"package": "a"}}),
        (line("uv run --with a x go"), {"uvx": {"package": "a", "executable": "x"}, "args": ["go"]}),
        (line("npx -y @a/b@1 -y"), {"npx": {"package": "@a/b@1"}, "args": ["-y"]}),
        (line("npx --package=a x"), {"npx": {"package": "a", "executable": "x"}}),
        (line("cmd /c npx -y a"), {"npx": {"package": "a"}}),
        ({"command": "C:\\Windows\\CMD.EXE", "args": ["/d", "/c", "npx -y a"]}, {"npx": {"package": "a"}}),
        ({"command": "C:\\Program Files\\nodejs\\npx.cmd", "args": ["a"]}, {"npx": {"package": "a"}}),
        ({"command": "npx -y a"}, {"npx": {"package": "a"}}),
        (
            {"command": "sh", "args": ["-c", "N=1 npx a"]},
            {"npx": {"package": "a"}, "env": [{"name": "N", "value": "1"}]},
        ),
        (
            line("docker run -i --rm -e MODE --name n --entrypoint go a/b:1 x", env={"MODE": "y", "HOST_ONLY": "1"}),
            {"image": "a/b:1", "command": ["go"], "args": ["x"], "env": [{"name": "MODE", "value": "y"}]},
        ),
        ({"type": "http", "url": "https://a.example/mcp"}, {"url": "https://a.example/mcp"}),
        ({"url": "https://a.example/sse"}, {"url": "https://a.example/sse", "transport": "sse"}),
        (
            line("npx mcp-remote https://a.example/mcp --header Authorization:${AUTH}", env={"AUTH": "Bearer x"}),
            {
                "url": "https://a.example/mcp",
                "headers": [{"name": "Authorization", "value": "Bearer "} | reference("AUTHORIZATION")],
            },
        ),
        (
            line("npx a --max-tokens 9 /tmp/0123456789abcdef/x"),
            {"npx": {"package": "a"}, "args": ["--max-tokens", "9", "/tmp/0123456789abcdef/x"]},
        ),
        (line("npx a $(date)"), {"npx": {"package": "a"}, "args": ["$$(date)"]}),
        (
            line("npx a --team=${input:team}"),
            {
                "npx": {"package": "a"},
                "args": ["--team=$(TEAM)"],
                "env": [{"name": "TEAM", "valueFrom": reference("TEAM")}],
            },
        ),
        (
            line("npx a", disabled=True, disabledTools=["drop"]),
            {"npx": {"package": "a"}, "suspend": True, "tools": [{"name": "drop", "enabled": False}]},
        ),
    ],
)
def test_command_lines_and_urls_become_specs(settings, spec):
    assert imported(settings)[0] == spec


@pytest.mark.parametrize(
    ("command", "words"), [("python server.py  -v", ["python", "server.py", "-v"]), ("/My Apps/run", ["/My Apps/run"])]
)
def test_a_whole_line_as_the_command_is_split_but_not_a_path(command, words):
    spec, _ = imported({"command": command})
    assert spec["command"] + spec.get("args", []) == words


def test_a_note_says_that_a_header_s_scheme_is_not_part_of_the_secret():
    _, result = imported({"url": "https://a.example", "headers": {"Authorization": "Bearer ${KEY}"}})
    assert "puts Bearer before the value of KEY" in result.stderr


@pytest.mark.parametrize(
    "settings",
    [
        {"command": f"python server.py --token {PLANTED}"},
        line("npx a", env={"API_KEY": PLANTED}),
        line("npx a", env={"INNOCENT": PLANTED}),
        line("npx a", env={"TOKEN": f"${{TOKEN:-{PLANTED}}}"}),
        line("npx a", env={"HEADERS": json.dumps({"Authorization": PLANTED})}),
        line(f"npx a --token {PLANTED}"),
        line(f"npx a --api-key={PLANTED}"),
        line(f"npx a {PLANTED}"),
        line(f"npx a postgresql://me:{PLANTED}@db.example/x"),
        line(f"docker run -e PASSWORD={PLANTED} a"),
        line(f"npx a /{PLANTED}{PLANTED}/x"),
        line(f"env SECRET={PLANTED} uvx a"),
        {"command": "bash", "args": ["-c", f"export A={PLANTED} && ./run"]},
        {"url": "https://a.example", "headers": {"X-Custom": PLANTED}},
    ],
)
def test_a_credential_moves_to_a_secret_and_is_printed_only_on_request(settings):
    spec, result = imported(settings)
    assert PLANTED not in result.output
    assert "secretKeyRef" in json.dumps(spec) and "Secret s-credentials needs the keys" in result.stderr
    (secret, server), result = run({"mcpServers": {"s": settings}}, "--with-secrets")
    assert PLANTED in json.dumps(secret["stringData"])
    assert server["spec"] == spec and PLANTED not in result.stderr


@pytest.mark.parametrize(
    "settings",
    [
        {"url": f"https://a.example/mcp?api_key={PLANTED}"},
        {"url": f"https://a.example/s/{PLANTED}{PLANTED}/mcp"},
        {"url": f"https://me:x@a.example/${{PASS:-{PLANTED}}}"},
        {"url": f"https://me:a/{PLANTED}@a.example"},
        {"url": f"https://me:{PLANTED}#a@a.example"},
        line(f"uvx --from git+https://{PLANTED}@a.example/r.git x"),
    ],
)
def test_a_credential_for_which_no_secret_can_stand_leaves_only_that_server_out(settings):
    objects, result = run({"mcpServers": {"bad": settings, "good": line("uvx a")}})
    assert [found["metadata"]["name"] for found in objects] == ["good"]
    assert re.search("Left out: its .* seems to", result.stderr) and PLANTED not in result.output


WORD_IN_ARGUMENTS = [
    *("--password horse", "--password -horse", "--db.password=horse", "--dbpass horse", "-P horse", "-phorse"),
    *("-u me:horse", "set password horse", "/password:horse", "--app-password /horse", "--x=${DB_PASS:-horse}"),
    *("'host=db password=horse'", "Server=x;Pwd=horse", "redis://:horse@db", "postgres://me:a/horse@db/x"),
    *("'postgres://me:my horse@db'", "jdbc:oracle:thin:me/horse@//db/x", "DBPASS=horse"),
]
PASSWORD_NAMES = ["DB_PASS", "DB_PWD", "DBPASS", "MYSQLPWD", "adminPw", "smtpPassValue", "DB_PSW", "API_TOKENS"]


@pytest.mark.parametrize(
    "settings",
    [
        *({"command": "npx", "args": ["a", *shlex.split(words)]} for words in WORD_IN_ARGUMENTS),
        *(line("npx a", env={name: "horse"}) for name in PASSWORD_NAMES),
        line("npx a", env={"X": "${DB_PASS:-horse}"}),
        {"command": "sh", "args": ["-c", "cd x && mysql -phorse"]},
    ],
)
def test_a_password_that_is_a_plain_word_moves_to_a_secret_too(settings):
    assert "horse" not in imported(settings)[1].output
    (secret, _), _ = run({"mcpServers": {"s": settings}}, "--with-secrets")
    assert "horse" in json.dumps(secret["stringData"])


@pytest.mark.parametrize("user", ["me:horse", ":horse"])
def test_the_password_of_a_remote_server_becomes_a_header(user):
    spec, result = imported({"url": f"https://{user}@a.example/mcp"})
    assert spec["headers"] == [{"name": "Authorization", "value": "Basic "} | reference("AUTHORIZATION")]
    assert "horse" not in result.output


@pytest.mark.parametrize("mount", ["-v //me:horse@host/share:/x", "--mount type=volume,volume-opt=o=password=horse"])
def test_the_note_on_a_mount_leaves_out_its_password(mount):
    _, result = imported(line(f"docker run {mount} a"))
    assert "The mount" in result.stderr and "horse" not in result.output


def test_what_only_looks_like_a_password_stays_in_place():
    words = "-port 80 -p 80 --bypass x --password-file /x --no-password --verbose auth serve http://h:80/@x -t stdio"
    assert imported(line(f"npx a {words}"))[0]["args"] == words.split()


def test_a_url_whose_password_is_a_placeholder_needs_only_that_password():
    spec, _ = imported(line("npx a postgresql://me:${PW}@db.example.com/shop"))
    assert spec["args"] == ["postgresql://me:$(PW)@db.example.com/shop"]
    assert spec["env"] == [{"name": "PW", "valueFrom": reference("PW")}]
    for url in (f"https://{PLANTED}x9f3k2:${{PW}}@example.com", f"https://me:${{PW}}@example.com?key={PLANTED}"):
        assert PLANTED not in imported(line(f"npx a {url}"))[1].output


def test_a_bridge_names_the_options_and_variables_that_it_loses():
    command = f"npx mcp-remote https://example.com/mcp --static-oauth-client-info={PLANTED} --header X-Key:${{USED}}"
    _, result = imported(line(command, env={"USED": PLANTED, "NODE_EXTRA_CA_CERTS": "/ca.pem"}))
    assert "Options of mcp-remote that do not carry over: --static-oauth-client-info." in result.stderr
    assert "Variables of mcp-remote that do not carry over: NODE_EXTRA_CA_CERTS." in result.stderr
    assert PLANTED not in result.output


def test_places_on_this_machine_are_filled_in_and_need_no_secret(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    command = "serve ${HOME} --in=${env:HOME}/notes ${userHome}${/}x ${workspaceFolder}/y"
    spec, result = imported(line(command, env={"HOME": "${HOME}", "DATA": "${HOME}"}, cwd="${workspaceFolder}"))
    assert spec["args"] == ["/home/ada", "--in=/home/ada/notes", "/home/ada/x", "./y"]
    assert (spec["env"], spec["workingDir"]) == ([{"name": "DATA", "value": "/home/ada"}], ".")
    assert "The path /home/ada/notes is on this machine" in result.stderr and "Secret" not in result.output


def test_names_become_valid_and_stay_distinct():
    names = ["My Server", "my_server", "my-server", "12306", "天气", "Café", "x" * 80, "x" * 81]
    objects, _ = run({"servers": {name: line("npx @a/weather@1") for name in names}}, "-n", "tools")
    expected = ["my-server-2", "my-server-3", "my-server", "mcp-12306", "weather", "cafe", "x" * 44, "x" * 44 + "-2"]
    assert [found["metadata"] for found in objects] == [{"name": name, "namespace": "tools"} for name in expected]


def test_what_cannot_carry_over_is_named_for_each_server():
    servers = {
        "files": line("npx a /Users/me/Desktop", env={"API": "https://api.example.com/v1"}, autoApprove=["x"]),
        "box": line("docker run -v /data:/data --network host a"),
        "odd": {"command": "npx", "args": "a"},
        "empty": {},
    }
    objects, result = run({"mcpServers": servers})
    assert (len(objects), result.exit_code) == (2, 0)
    for said in ("/Users/me/Desktop", "probably api.example.com", "autoApprove", "/data:/data", "--network"):
        assert said in result.stderr
    assert "odd:\n  Left out: args must be a list" in result.stderr and "empty:\n  Left out" in result.stderr


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        ("// mine\r\n" + PLAIN.replace('"]', '", /* x */],')).encode(),
        ('{"mcp": ' + PLAIN.replace("mcpServers", "servers") + "}").encode(),
        ('{"projects": {"/a": ' + PLAIN + ', "/b": ' + PLAIN + "}}").encode(),
    ],
    ids=["bom", "utf-16", "comments", "VS Code settings", "Claude Code projects"],
)
def test_a_config_saved_another_way_gives_the_same_manifests(saved):
    assert run(saved)[1].stdout == run(PLAIN.encode())[1].stdout != ""


def test_manifests_are_utf_8_whatever_the_locale():
    config = json.dumps({"mcpServers": {"s": line("uvx a café")}})
    done = toolfleet("import", "-", stdin=config, env=os.environ | {"PYTHONIOENCODING": "ascii"}, encoding="utf-8")
    assert "- café\n" in done.stdout


def test_a_registry_listing_becomes_a_pinned_server():
    package = {
        "registryType": "pypi",
        "identifier": "weather",
        "version": "0.5.0",
        "transport": {"type": "stdio"},
        "environmentVariables": [
            {"name": "API_KEY", "isRequired": True, "isSecret": True},
            {"name": "UNITS", "default": "celsius"},
            {"name": "OPTIONAL"},
        ],
        "packageArguments": [
            {"type": "named", "name": "--city", "value": "{c}", "variables": {"c": {"default": "Oslo"}}}
        ],
    }
    (server,), _ = run({"name": "com.example/s", "packages": [{"registryType": "nuget"}, package]})
    assert server["spec"] == {
        "uvx": {"package": "weather==0.5.0"},
        "args": ["--city", "Oslo"],
        "env": [{"name": "API_KEY", "valueFrom": reference("API_KEY")}, {"name": "UNITS", "value": "celsius"}],
    }


def test_a_registry_listing_of_a_remote_keeps_its_headers():
    header = {"name": "Authorization", "value": "Bearer {token}", "isSecret": True}
    remote = {"type": "streamable-http", "url": "https://a.example/mcp", "headers": [header]}
    (server,), _ = run({"server": {"name": "com.example/s", "remotes": [remote]}})
    assert server["spec"]["headers"] == [{"name": "Authorization", "value": "Bearer "} | reference("TOKEN")]


def test_hostile_text_stays_text():
    name, argument = "a\n---\nkind: Secret\x1b[2J", "x\u202e\x1b\n---"
    (server,), result = run({"mcpServers": {name: {"command": "npx", "args": ["a", argument, "y", "1e3"]}}})
    assert server["spec"]["args"][0] == argument
    assert result.output.replace("\n", "").isprintable() and "- 'y'\n  - '1e3'" in result.stdout


@pytest.mark.parametrize("content", [b"", b"[]", b"{", b'{"mcpServers": {"a": 1}}'])
def test_a_file_without_a_usable_server_exits_with_1(content):
    objects, result = run(content)
    assert (objects, result.exit_code) == ([], 1)


def test_an_imported_config_runs_locally_with_its_secrets():
    command, *arguments = server_command("zoo")
    config = {"mcpServers": {"zoo": {"command": command, "args": arguments, "env": {"API_KEY": PLANTED}}}}
    manifests = run(config, "--with-secrets")[1].stdout
    assert json.loads(toolfleet("call", "-f", "-", "zoo", "environment", stdin=manifests).stdout)["API_KEY"] == PLANTED
