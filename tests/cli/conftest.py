import os
import sys

import pytest

from tests.servers.model import scripted_model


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
    with scripted_model() as scripted:
        yield scripted.url


@pytest.fixture
def fleet(tmp_path):
    return tmp_path / "fleet.yaml"
