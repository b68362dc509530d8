import asyncio
import threading

import pytest

from tests.agent.harness import InProcess, agent_config, shop_config, shop_tools
from tests.servers.model import scripted_model
from tests.support import hosted
from toolfleet_agent import embeddings
from toolfleet_api.config import ToolRule

# What an agent gives up on after a few seconds, which a busy machine can take over a step that works.
WAITS = (
    *("agent.SETTLING", "gateways._FAREWELL", "finder.FIRST_WAIT", "finder.LATER_WAIT"),
    *("providers.base._CONNECT_TIMEOUT", "providers.streams._DRAIN"),
)


@pytest.fixture(autouse=True)
def no_search_model(monkeypatch, tmp_path):
    """These tests download nothing."""
    monkeypatch.setenv(embeddings.DIRECTORY_VARIABLE, str(tmp_path))
    monkeypatch.setattr(embeddings, "embedder", embeddings.Embedder)  # not one that an earlier test has loaded


@pytest.fixture(scope="session")
def model():
    with scripted_model() as server:
        yield server


@pytest.fixture(scope="session")
def gateway(tmp_path_factory):
    config = shop_config(rules=(ToolRule(name="hang", timeout=0.2),))
    with hosted(config, tmp_path_factory.mktemp("shop")) as service:
        yield service


@pytest.fixture(scope="session")
def launch():
    loop, started = asyncio.new_event_loop(), []
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def launch(config):
        started.append(InProcess(config, loop))
        return started[-1]

    yield launch
    for stopping in [agent.stop() for agent in started]:
        stopping.result(30)
    loop.call_soon_threadsafe(loop.stop)


@pytest.fixture
def start(launch, model, gateway, tmp_path, monkeypatch):
    """Starts an agent with the shop's tools; keywords replace fields of its config."""
    started = []
    for wait in WAITS:
        monkeypatch.setattr(f"toolfleet_agent.{wait}", 30)

    def start(**fields):
        defaults = {"servers": (shop_tools(gateway.url),), "state_dir": tmp_path / fields.get("name", "clerk")}
        started.append(launch(agent_config(model.url, **defaults | fields)))
        return started[-1]

    yield start
    for agent in started:
        agent.stop()


@pytest.fixture
def impatient(start, monkeypatch):
    """Agents give up on a server after their second attempt to connect."""
    monkeypatch.setattr("toolfleet_agent.agent.SETTLING", 0)
    monkeypatch.setattr("toolfleet_agent.peers.PATIENCE", 0)


@pytest.fixture(params=["openai", "anthropic"])
def provider(request):
    return request.param


class Outbox:
    def __init__(self, file):
        self.file = file

    def mail(self, to, **more):
        return {"call": "send_email", "with": {"outbox": str(self.file), "to": to, **more}}

    def sent(self):
        return self.file.read_text().split() if self.file.exists() else []


@pytest.fixture
def outbox(tmp_path):
    return Outbox(tmp_path / "outbox")
