"""The agent as the operator runs it: a process that follows a directory."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import psutil
import pytest
from msgspec.structs import replace

from tests.agent.harness import HTTP, LONG, Client, agent_config, call, model_config, shop_tools, text
from tests.support import hosted, wait_until
from toolfleet_api.config import LocalTools, MemoryConfig

ROOT = Path(__file__).parents[2]
SECRET = "planted0secret0value"


@pytest.fixture(scope="module")
def process(model, gateway, tmp_path_factory):
    config = agent_config(model.url, servers=(shop_tools(gateway.url),), models=(model_config(model.url, retries=2),))
    with hosted(config, tmp_path_factory.mktemp("clerk"), {"PYTHONPATH": str(ROOT)}) as service:
        yield service


def test_200_runs_at_once_each_get_their_own_answer(process):
    client, items = Client(process.url), [f"item-{number}" for number in range(200)]
    last = {"say": "{last}", "together": 200}
    with ThreadPoolExecutor(200) as pool:
        answers = pool.map(lambda item: client.say(call("stock", item=item), last), items)
    assert list(answers) == [f"Error: no item {item}" for item in items]


def test_what_is_not_in_use_is_not_loaded(process):
    mapped = " ".join(region.path for region in psutil.Process(process.process.pid).memory_maps())
    assert "msgspec" in mapped and not any(library in mapped for library in ("numpy", "onnxruntime", "psycopg"))


def test_a_new_config_file_takes_effect_without_a_restart(process):
    process.reconfigure(replace(process.config, local=(LocalTools(module="tests.agent.own_tools"),)))
    wait_until(lambda: Client(process.url).say(call("typed")) == "typed")


def test_runs_calls_and_refusals_are_audited_and_counted(process):
    trace = f"{time.time_ns():032x}"
    headers = {"traceparent": f"00-{trace}-00f067aa0ba902b7-01"}
    HTTP.get(f"{process.url}/v1/models", headers=headers)
    Client(process.url).run(call("stock", item="A"), call(f"made-up-{trace}"), extra_headers=headers)
    lines = wait_until(lambda: len(found := [a for a in process.audit() if a["trace_id"] == trace]) == 4 and found)
    assert [(line["caller"], line["tool"], line["outcome"]) for line in lines] == [
        (None, "clerk", "denied"),
        ("local", "shop/stock", "ok"),
        ("local", f"made-up-{trace}", "error"),
        ("local", "clerk", "answer"),
    ]
    assert not any("arguments" in line for line in lines)
    metrics = process.get("/metrics")
    assert (
        'toolfleet_agent_tool_calls_total{outcome="ok",server="shop",tool="stock"}' in metrics and trace not in metrics
    )
    manual = (ROOT / "docs/agents.md").read_text()
    named = [line.split()[2] for line in metrics.splitlines() if line.startswith("# TYPE toolfleet_agent_")]
    assert [name for name in named if not name.endswith("_created") and name not in manual] == []


def test_payloads_are_audited_on_request_and_redacted(model, gateway, tmp_path):
    config = agent_config(model.url, servers=(shop_tools(gateway.url),), audit_payloads=True)
    with hosted(config, tmp_path, {"TOOLFLEET_SECRET_A": SECRET}) as process:
        Client(process.url).run(call("stock", item=SECRET))
        lines = wait_until(lambda: len(found := process.audit()) == 2 and found)
    assert all("no item [redacted]" in json.dumps(line) and SECRET not in json.dumps(line) for line in lines)


def test_a_pause_survives_a_kill_and_a_kill_in_the_call_does_not_repeat_it(model, gateway, start, tmp_path, outbox):
    fields = {"servers": (shop_tools(gateway.url, approval=("send_email",)),), "memory": MemoryConfig(retention=60)}
    # The lease is what a killed process leaves behind, so make it short.
    (tmp_path / "sitecustomize.py").write_text("from toolfleet_agent import memory; memory.LEASE = 0.3")
    pause = start(state_dir=tmp_path, **fields).run(outbox.mail("once", seconds=LONG))
    with (
        hosted(agent_config(model.url, tmp_path, **fields), tmp_path / "pod", {"PYTHONPATH": str(tmp_path)}) as pod,
        Client(pod.url).decide(pause, True, stream=True),
    ):
        wait_until(outbox.sent)
        pod.process.kill()
        pod.process.wait()
    successor = start(state_dir=tmp_path, **fields)
    with pytest.raises(openai.ConflictError, match="used before"):
        successor.decide(pause, True)
    assert text(successor.run({"say": "Still here."}, conversation=pause.toolfleet["conversation"])) == "Still here."
    assert outbox.sent() == ["once"]
