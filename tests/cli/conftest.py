import os
import sys
import threading

import pytest

from tests.servers.model import Server


@pytest.fixture(autouse=True)
def private_places(tmp_path, monkeypatch):
    """No test sees the user's cluster or state."""
    for name in ("XDG_STATE_HOME", "KUBECONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)


@pytest.fixture(scope="session")
def model():
    """The base URL of a scripted model."""
    with Server() as scripted:
        threading.Thread(target=scripted.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{scripted.server_port}/v1"
        scripted.shutdown()


@pytest.fixture
def fleet(tmp_path):
    return tmp_path / "fleet.yaml"
