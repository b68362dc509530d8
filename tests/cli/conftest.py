import os
import sys
import threading

import pytest

from tests.servers.model import Server


@pytest.fixture(autouse=True, scope="module")
def private_places(tmp_path_factory):
    """No test sees the user's cluster or state. A change within a module would restart the fleet that it shares."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_STATE_HOME", "KUBECONFIG"):
            patch.setenv(name, str(tmp_path_factory.mktemp("private") / name))
        patch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
        yield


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
