"""Memory on a real PostgreSQL, which the tests start themselves."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from tests.agent.conftest import gateway, launch, model, outbox, provider, start  # noqa: F401
from tests.agent.harness import shop_tools, text
from tests.agent.memory_checks import *  # noqa: F403
from tests.support import free_port, running, wait_until
from toolfleet_api.config import MemoryConfig

PASSWORD = "planted0pass0word"
CONDA = Path(__file__).parents[2] / ".cache/postgresql"


def programs():
    """Debian's build if it is installed, else conda-forge's."""
    if found := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        return found[-1].parent
    if not (CONDA / "bin/initdb").exists():
        channel = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run(["micromamba", "create", "--yes", "--prefix", CONDA, *channel, "postgresql"], check=True)
    return CONDA / "bin"


@pytest.fixture(scope="module")
def server():
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    url = f"postgresql://agent:{PASSWORD}@127.0.0.1:{port}"

    def accepting():
        with contextlib.suppress(psycopg.OperationalError):
            return psycopg.connect(f"{url}/postgres", autocommit=True)

    with tempfile.TemporaryDirectory() as home:
        if user:
            shutil.chown(home, user)
        Path(home, "password").write_text(PASSWORD)
        options = ["--username=agent", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        subprocess.run([programs() / "initdb", "data", "--no-sync", *options], cwd=home, user=user, check=True)
        command = [programs() / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        with running(command, cwd=home, user=user) as process, wait_until(accepting) as admin:
            yield url, admin
            process.send_signal(signal.SIGQUIT)  # the others wait for the agents to leave, or for the disk


@pytest.fixture
def url(server):
    name = f"test_{secrets.token_hex(4)}"
    server[1].execute(f"CREATE DATABASE {name}")
    return f"{server[0]}/{name}?connect_timeout=30"


@pytest.fixture
def remembering(start, url, monkeypatch):  # noqa: F811
    monkeypatch.setenv("DATABASE_URL", f"{url}\n")
    return lambda **fields: start(memory=MemoryConfig(retention=60, postgres_url_env="DATABASE_URL"), **fields)


@pytest.fixture
def query(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield lambda statement: connection.execute(statement).fetchone()[0]


def test_replicas_start_together_and_only_one_runs_an_approved_call(remembering, gateway, outbox):  # noqa: F811
    tools = (shop_tools(gateway.url, approval=("send_email",)),)
    with ThreadPoolExecutor() as pool:
        replicas = list(pool.map(lambda _: remembering(servers=tools), range(4)))
        assert all(replica.service.report.ready for replica in replicas)
        pause = replicas[0].run(outbox.mail("once"))
        tries = [pool.submit(replica.decide, pause, True) for replica in replicas]
    assert [text(done.result()) for done in tries if not done.exception()] == ["sent to once"]
    assert outbox.sent() == ["once"]


def test_a_dropped_connection_costs_no_run(remembering, query):
    agent = remembering()
    agent.run({"say": "before"}, conversation="c")
    others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    assert query(f"SELECT COUNT(pg_terminate_backend(pid, 5000)) FROM {others}") == 1
    assert "before" in agent.say({"say": "{users}"}, conversation="c")


@pytest.mark.parametrize(
    ("password", "cause"),
    [
        (f"{PASSWORD}x", "password authentication failed"),
        (f"x@{PASSWORD}", "percent-encode"),
        (f"{PASSWORD}/x", "percent-encode"),
        (f"{PASSWORD}%zz", "percent-encode"),
    ],
)
def test_a_bad_url_is_named_without_its_password(remembering, url, monkeypatch, caplog, password, cause):
    monkeypatch.setenv("DATABASE_URL", url.replace(PASSWORD, password))
    problem = remembering().service.report.problem
    assert cause in problem.message and PASSWORD not in problem.message + caplog.text
