"""The Argo CD health check, run by a Lua 5.1 interpreter on statuses that the operator's own code writes."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.interop.installs import python_with
from toolfleet_api.config import Problem
from toolfleet_operator.verdict import Verdict, next_status

CHECKS = yaml.safe_load((Path(__file__).parents[2] / "contrib/argocd-health.yaml").read_text())["data"]
RUN = """
import json, sys
from lupa.lua51 import LuaRuntime
lua = LuaRuntime()
lua.globals().obj = lua.table_from(json.loads(sys.argv[2]), recursive=True)
print(lua.execute(sys.argv[1]).status)
"""
WHY = Problem(reason="Any", message="")


@pytest.mark.parametrize(
    ("verdict", "generation", "health"),
    [
        (Verdict(True, WHY), 1, "Healthy"),
        (Verdict(True, WHY), 2, "Progressing"),
        (Verdict(False, WHY, reconciling=WHY), 1, "Progressing"),
        (Verdict(True, WHY, stalled=WHY), 1, "Degraded"),
        (Verdict(False, Problem(reason="Suspended", message="")), 1, "Suspended"),
    ],
)
def test_health(verdict, generation, health):
    (script,) = set(CHECKS.values())
    resource = {"metadata": {"generation": generation}, "status": next_status({}, verdict, 1, "now")}
    command = [python_with("lua", "lupa") / "python", "-c", RUN, script, json.dumps(resource)]
    assert subprocess.check_output(command, text=True).strip() == health
