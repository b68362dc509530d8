"""The package runs when it is installed outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.interop.installs import UV
from tests.support import server_command

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_calls_a_tool(source, tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True, env=os.environ | {"UV_SYSTEM_CERTS": "1"})

    package = f"git+file://{ROOT}"
    if source == "wheel":
        run(UV, "build", "--quiet", "--out-dir", "dist", ROOT)  # by way of the sdist
        (package,) = tmp_path.glob("dist/*.whl")
    run(UV, "venv", "--quiet", "--python", sys.executable, "venv")
    run(UV, "pip", "install", "--quiet", "--python", "venv/bin/python", package)
    spec = {"image": "unused", "command": server_command("echo")}
    manifest = {"apiVersion": "toolfleet.dev/v1alpha1", "kind": "MCPServer", "metadata": {"name": "echo"}, "spec": spec}
    (tmp_path / "fleet.yaml").write_text(json.dumps(manifest))
    assert run("venv/bin/kubectl-toolfleet", "call", "-f", "fleet.yaml", "echo", "echo", '{"text": "hi"}') == "hi\n"
    assert list(tmp_path.glob("venv/lib/*/site-packages/toolfleet_gateway/launcher.sh"))
