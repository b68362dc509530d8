"""The Agents that an upgrade of a server must not break. No I/O."""

from dataclasses import dataclass, field

from toolfleet_api import grants
from toolfleet_api.config import Grant
from toolfleet_api.names import Ref
from toolfleet_api.server import MCPServer

GRACE = 60  # seconds for which a deleted Agent keeps a hold, since it may only be being replaced


@dataclass(slots=True)
class Dependents:
    granted: dict[Ref, Grant] = field(default_factory=dict)
    awaited: dict[Ref, float] = field(default_factory=dict)  # the deleted ones among them, and until when

    def update(self, server: MCPServer, fleet: grants.Fleet, holding: bool, now: float) -> None:
        deleted = {ref: self.awaited.get(ref, now + GRACE) for ref in self.granted if ref not in fleet.agents}
        self.awaited = {ref: until for ref, until in deleted.items() if holding and now < until}
        present = {agent.ref: grant for agent, grant in grants.users(server, fleet)}
        self.granted = dict(sorted((present | {ref: self.granted[ref] for ref in self.awaited}).items()))
