import contextlib
import sqlite3
from pathlib import Path

import pytest

from tests.agent.harness import shop_tools, text
from tests.agent.memory_checks import *  # noqa: F403
from toolfleet_api.config import MemoryConfig

FOREVER = MemoryConfig(retention=1e10)


@pytest.fixture
def remembering(start, tmp_path):
    return lambda **fields: start(memory=FOREVER, state_dir=tmp_path, **fields)


@pytest.fixture
def query(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "conversations.db")) as connection:
        yield lambda statement: connection.execute(statement).fetchone()[0]


def test_an_agent_without_memory_writes_nothing(start, tmp_path):
    assert start(state_dir=tmp_path).say({"say": "ok"}) == "ok"
    assert not list(tmp_path.iterdir())


def test_a_damaged_file_is_named_and_left_alone(remembering, tmp_path):
    (tmp_path / "conversations.db").write_text("not a database" * 99)
    assert "not a database" in remembering().service.report.problem.message
    assert (tmp_path / "conversations.db").read_text() == "not a database" * 99


@pytest.mark.parametrize("dump", sorted(Path(__file__).parent.glob("stores/*.sql")), ids=lambda path: path.stem)
def test_a_store_of_each_version_opens_whole(remembering, gateway, tmp_path, dump):
    with contextlib.closing(sqlite3.connect(tmp_path / "conversations.db")) as connection:
        connection.executescript(dump.read_text())
    agent = remembering(servers=(shop_tools(gateway.url, approval=("stock",)),))
    stored = agent.stored("kept").json()
    assert [message["role"] for message in stored["messages"]] == ["user", "assistant", "tool", "assistant"]
    assert text(agent.send([], "kept", {stored["approvals"][0]["id"]: True})) == '{"count":7}\n50'
