"""Every example's manifests are valid. tests/cluster runs the slower examples."""

import contextlib
import os
import subprocess
import sys

import pytest

from tests.cli.harness import ROOT, agent, script, write
from toolfleet_api import grants, resolver
from toolfleet_cli.local import Local
from toolfleet_cli.source import Source

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("name", sorted({file.parent.name for file in EXAMPLES.glob("*/*.yaml")}))
def test_manifests_are_valid_and_agents_name_servers_that_exist(name):
    resources = Source([str(EXAMPLES / name)]).load().resources
    servers, agents = (
        {ref: r for (role, ref), r in resources.items() if role == wanted} for wanted in ("server", "agent")
    )
    assert servers
    for found in agents.values():
        assert resolver.review(found, grants.Fleet(servers, agents, {})) == resolver.Findings()


def test_parallel_calls_to_a_server_of_your_own():
    command = [sys.executable, EXAMPLES / "parallel-calls/calls.py", "-f", EXAMPLES / "own-server"]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert [line.partition(": ")[2] for line in lines] == ["{'to': 2}", "failed", "{'a': 3}"]


def test_a_function_calling_application_mixes_its_own_tools_with_an_agents(fleet, model):
    write(fleet, agent("clerk", model, {"native": "calculate"}))
    question = script(
        {"call": "calculate", "with": {"expression": "6*7"}}, {"call": "shelf_of", "with": {"item": "Item B"}}
    )
    with contextlib.closing(Local([str(fleet)], None)) as local:
        env = {"OPENAI_BASE_URL": local.endpoint("agent", "clerk").url + "/v1", "OPENAI_API_KEY": local.token}
        command = [sys.executable, EXAMPLES / "function-calling/app.py", question]
        assert subprocess.check_output(command, text=True, env=os.environ | env) == "42\nshelf 7\n"
