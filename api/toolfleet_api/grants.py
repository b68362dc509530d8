"""Who may use what, derived from the Agents' tool lists and from `spec.access`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from glob import escape

from toolfleet_api.agent import Agent, ToolSource
from toolfleet_api.config import EVERYTHING, Catalog, Grant, matches
from toolfleet_api.names import Ref
from toolfleet_api.server import MCPServer, ServerCaller
from toolfleet_api.workload import Caller

Resource = MCPServer | Agent


@dataclass(frozen=True)
class Fleet:
    servers: Mapping[Ref, MCPServer]
    agents: Mapping[Ref, Agent]
    catalogs: Mapping[Ref, Catalog]  # as in the registry: accepted and enabled
    unfiltered: Mapping[Ref, Catalog] = field(default_factory=dict)  # with the disabled tools too, where known

    def interested_in(self, target: Resource) -> list[Agent]:
        """The Agents that name the target, or may select it. `agents` must not change after the first call."""
        keys = ((target.role, target.ref), (target.role, target.ref.namespace))
        return [self.agents[ref] for ref in sorted({ref for key in keys for ref in self._interests.get(key, ())})]

    @cached_property
    def _interests(self) -> dict[tuple[str, Ref | str], list[Ref]]:
        index: dict[tuple[str, Ref | str], list[Ref]] = defaultdict(list)
        for ref, agent in self.agents.items():
            for server in named_servers(agent):
                index["server", server].append(ref)
            for other in named_agents(agent):
                index["agent", other].append(ref)
            if any(entry.selector for entry in agent.spec.tools):
                index["server", ref.namespace].append(ref)
        return index


def caller_name(agent: Ref) -> str:
    return f"agent:{agent}"


def grant_of(caller: Caller) -> Grant:
    if isinstance(caller, ServerCaller):
        return Grant(tools=tuple(caller.tools), resources=tuple(caller.resources), prompts=tuple(caller.prompts))
    return EVERYTHING


def entries_for(agent: Agent, target: Resource) -> list[ToolSource]:
    """Every entry of the Agent's tool list that names or selects the target."""
    home, ref = agent.ref, target.ref
    if isinstance(target, Agent):
        return [entry for entry in agent.spec.tools if entry.agent and home.near(entry.agent) == ref]
    return [
        entry
        for entry in agent.spec.tools
        if (entry.server and home.near(entry.server) == ref)
        or (entry.selector and home.namespace == ref.namespace and entry.selector.selects(target.metadata.labels))
    ]


def wanted(agent: Agent, target: Resource) -> Grant | None:
    """What the Agent asks of the target, before any consent."""
    entries = entries_for(agent, target)
    if isinstance(target, Agent):
        return EVERYTHING if entries else None
    source = agent.spec.instructions_from
    prompts = (escape(source.prompt),) if source and agent.ref.near(source.server) == target.ref else ()
    if not entries and not prompts:
        return None
    entries = [entry for entry in entries if entry.server] or entries
    return Grant(
        tools=tuple(glob for entry in entries for glob in entry.allow or ()),
        resources=tuple(glob for entry in entries for glob in entry.resources),
        prompts=prompts,
    )


def granted(agent: Agent, target: Resource) -> Grant | None:
    grant = wanted(agent, target)
    if grant is None or agent.metadata.namespace == target.metadata.namespace:
        return grant
    consent = tuple(grant_of(c) for c in target.spec.access if c.agent and matches(str(agent.ref), [c.agent]))
    if not consent:
        return None
    return Grant(tools=grant.tools, resources=grant.resources, prompts=grant.prompts, within=consent)


def users(target: Resource, fleet: Fleet) -> Iterator[tuple[Agent, Grant]]:
    for agent in fleet.interested_in(target):
        if grant := granted(agent, target):
            yield agent, grant


def named_servers(agent: Agent) -> set[Ref]:
    source = agent.spec.instructions_from
    names = [entry.server for entry in agent.spec.tools] + [source and source.server]
    return {agent.ref.near(name) for name in names if name}


def named_agents(agent: Agent) -> set[Ref]:
    return {agent.ref.near(entry.agent) for entry in agent.spec.tools if entry.agent}


def targets(agent: Agent, fleet: Fleet) -> Iterator[tuple[Resource, Grant]]:
    """The servers and Agents that exist and that the Agent may call."""
    selects = any(entry.selector for entry in agent.spec.tools)
    servers = fleet.servers.keys() if selects else named_servers(agent)
    candidates: list[Resource | None] = [fleet.servers.get(ref) for ref in sorted(servers)]
    candidates += [fleet.agents.get(ref) for ref in sorted(named_agents(agent))]
    for target in candidates:
        if target and (grant := granted(agent, target)):
            yield target, grant


def reachable_agents(agent: Agent, fleet: Fleet) -> dict[Ref, Agent]:
    """The Agents that a run can reach through other Agents. It holds `agent` itself only in a cycle."""
    found: dict[Ref, Agent] = {}
    queue = [agent]
    while queue:
        caller = queue.pop()
        for ref in named_agents(caller) - found.keys():
            if (other := fleet.agents.get(ref)) and granted(caller, other):
                found[ref] = other
                queue.append(other)
    return found
