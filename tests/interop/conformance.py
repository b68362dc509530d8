"""The official conformance suite, through a gateway in front of tests/servers/conformance.py."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.interop.installs import node_path, node_with
from tests.support import gateway_config, hosted

PACKAGE = "@modelcontextprotocol/conformance"
REQUIRED = {"2025-11-25": 30, "2026-07-28": 37}


def faults_by_scenario(suite, revision, scratch):
    """For each required scenario, its checks that failed or warned."""
    with hosted(gateway_config("conformance"), scratch / "gateway") as gateway:
        command = ["conformance", "server", "--url", f"{gateway.url}/mcp", "--requirements", revision, "-o", scratch]
        subprocess.run(command, env=os.environ | node_path(suite), stdout=subprocess.DEVNULL, timeout=600)
    required = yaml.safe_load((suite / "node_modules" / PACKAGE / "requirements" / f"{revision}.yaml").read_text())
    faults = {scenario: ["it did not run"] for scenario in required["server"]}
    for file in scratch.glob("*/checks.json"):
        scenario = re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*$", "", file.parent.name)
        if scenario in faults and (checks := json.loads(file.read_text())):
            bad = [check for check in checks if check["status"] in ("FAILURE", "WARNING")]
            faults[scenario] = [f"{check['id']}: {check.get('errorMessage')}" for check in bad]
    return faults


def main():
    suite, complete = node_with("conformance", f"{PACKAGE}@0.2.0-alpha.12"), True
    for revision, count in REQUIRED.items():
        with tempfile.TemporaryDirectory() as scratch:
            faults = faults_by_scenario(suite, revision, Path(scratch))
        for scenario, found in faults.items():
            for fault in found:
                print(f"  {scenario}: {fault}")
        passed = sum(not found for found in faults.values())
        print(f"{revision}: {passed} of {count} required scenarios pass")
        complete &= passed == count == len(faults)
    return 0 if complete else 1


if __name__ == "__main__":
    sys.exit(main())
