"""Runs the command as a user would, on manifests of fixture servers."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import yaml
from click.testing import CliRunner

from tests.support import running, server_command
from toolfleet_cli.commands import cli

ROOT = Path(__file__).parents[2]
COMMAND = [str(Path(sys.executable).with_name("toolfleet"))]


def toolfleet(*arguments, stdin="", **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def invoke(*arguments, stdin=None):
    """In this process, for commands that start nothing."""
    return CliRunner().invoke(cli, list(map(str, arguments)), input=stdin, catch_exceptions=False)


@contextlib.contextmanager
def started(*arguments, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with running([*COMMAND, *map(str, arguments)], **pipes | options) as process, process.stdin, process.stdout:
        yield process


def resource(kind, name, **spec):
    return {"apiVersion": "toolfleet.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def server(name, fixture="zoo", *arguments, **spec):
    return resource("MCPServer", name, image="unused", command=list(server_command(fixture, *arguments)), **spec)


def agent(name, model, *tools, **spec):
    return resource("Agent", name, model={"name": "scripted", "baseURL": model}, tools=list(tools), **spec)


def write(path, *documents):
    path.with_suffix(".next").write_text(yaml.safe_dump_all(documents))
    path.with_suffix(".next").replace(path)
    return path


def script(*steps):
    return json.dumps(steps)
