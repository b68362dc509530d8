"""The agent's cost per step beside three agent frameworks: `python -m bench.agent`.

All use the instant scripted model and one gateway with 20 tools. A run has five steps: four calls and the answer, which
is checked. Ours is a whole serving process, with HTTP, tokens, metrics and audit; a peer is a bare loop.
"""

import contextlib
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bench.measure import cpu_seconds, resident_mib, table
from tests.agent.harness import Client, agent_config, call, streamed, text
from tests.interop.installs import python_with
from tests.servers import echo
from tests.support import free_port, gateway_config, hosted, listening, running, server_command, wait_until
from toolfleet_api.config import Catalog, MemoryConfig, RunLimits, ServerTools

PEERS = {
    "LangGraph": ("langgraph==1.3.6", "langchain==1.7.1", "langchain-openai==1.8.11", "langchain-mcp-adapters==0.3.2"),
    "openai-agents": ("openai-agents==0.30.0",),
    "pydantic-ai": ("pydantic-ai-slim[openai,mcp]==2.85.0",),
}
TOOLS, ROUNDS, RUNS, AT_ONCE = 20, 5, 15, 200
ROOMY = RunLimits(result_characters=10**5, context_characters=10**6)  # so that, as with the peers, nothing is cut


class Contender:
    def __init__(self, name, pid, ask):
        self.name, self.pid, self._ask = name, pid, ask
        self.run()
        self.first = cpu_seconds(self.pid)
        self.costs = []

    def run(self, calls=4, size=8, **last):
        words = [secrets.token_hex(size // 2) for _ in range(calls)]
        answer = self._ask(json.dumps([*(call("echo", text=word) for word in words), {"say": "{results}", **last}]))
        assert answer.split() == words, f"{self.name} answered {answer[:200]!r}"

    def cost(self, runs, calls=4, size=8):
        """CPU milliseconds per step."""
        before = cpu_seconds(self.pid)
        for _ in range(runs):
            self.run(calls, size)
        return (cpu_seconds(self.pid) - before) * 1000 / runs / (calls + 1)


def ask_peer(process, question):
    print(question, file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def ask_agent(client, question, stream=False, stored=False):
    reply = client.openai.chat.completions.create(
        model="any",
        messages=[{"role": "user", "content": question}],
        stream=stream,
        extra_body={"toolfleet": {"conversation": secrets.token_hex(8)}} if stored else None,
    )
    return streamed(reply) if stream else text(reply)


def line_up(stack, home):
    """The peers, and our agent as it comes and then with options."""
    port = free_port()
    model = f"http://127.0.0.1:{port}/v1"
    stack.enter_context(running(server_command("model", str(port))))
    url = stack.enter_context(hosted(gateway_config("echo", "--tools", str(TOOLS)), home / "gateway")).url + "/mcp"
    wait_until(partial(listening, port))
    peers = []
    for name, requirements in PEERS.items():
        python = python_with(f"peer-{name.lower()}", *requirements) / "python"
        command = [python, "-P", Path(__file__).with_name("agent_peers.py"), name, model, url]
        subprocess.run(command, input=b"Hello", stdout=subprocess.DEVNULL, check=True)  # compiles its bytecode
        process = stack.enter_context(running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        peers.append(Contender(name, process.pid, partial(ask_peer, process)))
    tools = [echo.TOOLS[0] | {"name": f"echo_{number}" if number else "echo"} for number in range(TOOLS)]
    servers = (ServerTools(name="echo", url=url, catalog=Catalog(tools=tools)),)
    subprocess.run([sys.executable, "-c", "import anthropic, openai, toolfleet_agent.service"], check=True)  # and ours
    ours = []
    for name, fields, options in (
        ("toolfleet", {}, {}),
        ("toolfleet, streaming", {}, {"stream": True}),
        ("toolfleet, stored in SQLite", {"memory": MemoryConfig(retention=600)}, {"stored": True}),
        ("toolfleet, Anthropic", {"provider": "anthropic"}, {}),
    ):
        agent = stack.enter_context(
            hosted(agent_config(model, home, servers=servers, limits=ROOMY, **fields), home / name)
        )
        ours.append(Contender(name, agent.process.pid, partial(ask_agent, Client(agent.url), **options)))
    return peers, ours


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # else starting would measure the compiler
    with contextlib.ExitStack() as stack:
        peers, ours = line_up(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        for _ in range(ROUNDS):  # in turns, so that a busy moment of the machine hits all alike
            for contender in (*peers, *ours):
                contender.costs.append(contender.cost(RUNS if contender in peers else 3 * RUNS))
        best = min(statistics.median(peer.costs) for peer in peers)
        rows = []
        for each in (*peers, *ours):
            cost, size = statistics.median(each.costs), resident_mib(each.pid)
            rows.append([each.name, f"{cost:.2f}", f"{cost / best:.2f}", size, each.first, each.cost(3, 18, 4000)])
        header = ["Stack", "CPU ms per step", "Of the best peer's", "RSS MiB", "CPU s to first answer"]
        table("Agent loops", [*header, "CPU ms per step, 19 steps of 4 KB"], rows)
        print("\nTargets, for the row `toolfleet`: at most 0.25 of the best peer's CPU per step, and 85 MiB.")
        rows = [[each.name, *(each.cost(3, size=size) for size in (4000, 40_000))] for each in ours[:2]]
        table("Larger arguments and results: CPU ms per step", ["Stack", "4 KB", "40 KB"], rows)

        began = time.monotonic()
        with ThreadPoolExecutor(AT_ONCE) as pool:  # the model answers none before all have come to their last step
            correct = len(list(pool.map(lambda _: ours[0].run(together=AT_ONCE), range(AT_ONCE))))
        row = [AT_ONCE, correct, time.monotonic() - began, resident_mib(ours[0].pid)]
        table("Concurrent runs in one process", ["Runs", "Answered correctly", "Seconds", "RSS MiB afterwards"], [row])


if __name__ == "__main__":
    main()
