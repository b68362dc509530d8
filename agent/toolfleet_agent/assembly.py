"""Makes an Agent's toolbox from its config."""

from collections.abc import Iterable, Iterator

from toolfleet_agent.calculate import calculate_tool
from toolfleet_agent.delegation import agent_tool
from toolfleet_agent.functions import module_tools
from toolfleet_agent.peers import Peers
from toolfleet_agent.servers import resource_tools, server_tools
from toolfleet_agent.toolbox import Toolbox
from toolfleet_agent.tools import Tool
from toolfleet_api.config import AgentConfig, LocalTools, Problem, matches
from toolfleet_api.text import one_line
from toolfleet_runtime.audit import mask


class Misconfigured(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.problem = Problem(reason=reason, message=one_line(mask(message), 600))


def assemble(config: AgentConfig, peers: Peers) -> Toolbox:
    return Toolbox(
        [
            *resource_tools(peers, config.servers),
            *(tool for server in config.servers for tool in server_tools(peers, server)),
            *(agent_tool(peers, agent) for agent in config.agents),
            *_local_tools(config.local),
        ]
    )


def _local_tools(entries: Iterable[LocalTools]) -> Iterator[Tool]:
    """A function that several entries reach, even through different modules, is guarded if any of them says so."""
    allowed: dict[str, Tool] = {}
    guarded: set[str] = set()
    for entry in entries:
        tools = _load(entry.module) if entry.module else [calculate_tool()]
        for glob in entry.approval:
            if not (names := {tool.name for tool in tools if matches(tool.name, [glob])}):
                message = f"requireApproval: {glob!r} matches no tool of {entry.module or entry.native}."
                raise Misconfigured("UnknownTool", f"{message} Correct the name, or remove it.")
            guarded |= names
        for tool in tools:
            if matches(tool.name, entry.allow):
                known = allowed.setdefault(tool.name, tool)
                if known.source is not tool.source:
                    message = f"Two in-process tools are named {tool.name!r}; rename one with @tool(name=...)."
                    raise Misconfigured("DuplicateTool", message)
    for tool in allowed.values():
        tool.guarded = tool.name in guarded
        yield tool


def _load(module: str) -> list[Tool]:
    try:
        tools = module_tools(module)
    except (Exception, SystemExit) as error:
        message = f"The module {module} cannot be loaded: {type(error).__name__}: {error}. Check spec.image."
        raise Misconfigured("ImportFailed", message) from None
    if not tools:
        raise Misconfigured("ImportFailed", f"The module {module} has no function under @tool.")
    return tools
