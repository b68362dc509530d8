"""Tool search and tool conversion on real catalogs: `python -m bench.search DATA_DIR`.

DATA_DIR holds `livemcpbench/{tools,all_annotations}.json`, from icip-cas/LiveMCPBench and labelled by its authors, and
`github-mcp-server/tools.json`, from github/github-mcp-server.
"""

import itertools
import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

import jsonschema_rs

import toolfleet_agent
from bench.measure import resident_mib, table
from tests.servers import model
from toolfleet_agent.peers import Peers
from toolfleet_agent.servers import server_tools
from toolfleet_api.config import Catalog, ServerTools

LARGE = 5000
# Past every limit on a query, with as many tokens and terms as a text can have.
HUGE = [sentence * 1000 for sentence in ("查询火车票的余票信息" * 9 + "。", "get file list " + "+-" * 40 + ". ")]


def load(data):
    """LiveMCPBench's tools and GitHub's, as (server, tool), and the tasks, as (question, names of the tools needed)."""

    def read(name):
        return json.loads((data / name).read_bytes())

    servers = [server for entry in read("livemcpbench/tools.json") for server in entry["tools"].items()]
    tasks = [
        (task["Question"], set(re.findall(r"(?m)^\s*(?:\d+\.)?\s*(\S.*?)\s*$", task["Annotator Metadata"]["Tools"])))
        for task in read("livemcpbench/all_annotations.json")
    ]
    github = [("github", tool) for tool in read("github-mcp-server/tools.json")]
    return [(name, tool) for name, server in servers for tool in server["tools"]], github, tasks


def converted(tools, provider, wire):
    """How many definitions pass the scripted model's checks, are valid schemas, and keep their arguments."""
    servers = [ServerTools(name=name, url="", catalog=Catalog(tools=[tool])) for name, tool in tools]
    toolbox = toolfleet_agent.Toolbox(tool for server in servers for tool in server_tools(Peers(), server))
    good = 0
    for name, tool in toolbox.tools.items():
        offered = wire.tools({"max_tokens": 1, "tools": toolbox.definitions(provider, [name])})
        model.check(offered, [])
        schema = offered[0][1]
        kept = all(set(tool.schema.get(key) or ()) <= set(schema.get(key, ())) for key in ("properties", "required"))
        good += kept and jsonschema_rs.meta.is_valid(schema)
    return good


def recall(index, tools, tasks):
    found = [({tools[at][1]["name"] for at, _ in index.search(question, 5)}, needed) for question, needed in tasks]
    return 100 * statistics.mean(len(names & needed) / len(needed) for names, needed in found)


def timed(work, *arguments):
    began = time.perf_counter()
    return work(*arguments), time.perf_counter() - began


def costs(tools, tasks):
    def build(some):
        return toolfleet_agent.SearchIndex(some, embed=False)

    known = {}
    index, words = timed(build, tools)
    _, embedding = timed(index.embed, known)
    _, adding = timed(lambda: build([*tools, ("new", tools[0][1])]).embed(known))
    queries = [timed(index.search, question)[1] * 1000 for question, _ in tasks]
    times = statistics.median(queries), max(queries), max(timed(index.search, query)[1] * 1000 for query in HUGE)
    return [len(tools), words, embedding, adding, *times, resident_mib(os.getpid())]


def main(data):
    live, github, tasks = load(data)
    real = live + github
    wires = {"openai": model.OpenAI, "anthropic": model.Anthropic}
    rows = [[provider, converted(real, provider, wire), len(real)] for provider, wire in wires.items()]
    table("Tool conversion", ["Provider", "Tools that convert", "Of"], rows)

    idle = resident_mib(os.getpid())
    rankings = {"Words alone": False, "Words and meaning (target: 45)": True}
    rows = [[name, recall(toolfleet_agent.SearchIndex(live, embed=on), live, tasks)] for name, on in rankings.items()]
    table(f"LiveMCPBench: {len(live)} tools, {len(tasks)} tasks", ["Ranking", "Recall@5"], rows)

    copies = [(f"{server}-{n // len(real)}", tool) for n, (server, tool) in zip(range(LARGE), itertools.cycle(real))]
    header = ["Tools", "Words indexed, s", "Embedded, s", "One tool added, s", "Median query, ms", "Slowest, ms"]
    header += ["Huge query, ms", "Added MiB"]
    rows = [costs(tools, tasks) for tools in (real, copies)]
    table("Search costs (target: 50 ms a query)", header, [[*row[:-1], row[-1] - idle] for row in rows])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
