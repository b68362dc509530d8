"""`toolfleet status`"""

from collections.abc import Callable
from dataclasses import asdict

from toolfleet_api import grants
from toolfleet_api.fields import wire_name
from toolfleet_api.names import Ref
from toolfleet_api.text import one_line
from toolfleet_cli.fleet import Fleet, Standing
from toolfleet_cli.terminal import show, show_json, show_table, tell

_READ_LOG = "Correct what the log shows; it is often an argument, a variable or a dependency."
# For the reasons whose message does not say what to do.
FIXES = {
    "BadCatalog": "Correct the server's list of tools.",
    "CommandNotFound": "Correct spec.command.",
    "Crashed": _READ_LOG,
    "InstallFailed": "Check the package's name and version. One that needs a compiler or git needs an image.",
    "RemoteRefused": "Check the credentials in spec.headers or spec.oauth.",
    "ScaledToZero": "To start it, raise spec.replicas.",
    "ServerCrashed": _READ_LOG,
    "Suspended": "To start it, remove spec.suspend.",
    "Unreachable": "Check that the server listens where spec.url or spec.port says.",
}


def status(fleet: Fleet, name: str | None, as_json: bool) -> None:
    standings = fleet.standings(name)
    if not standings:
        tell(f"There are no servers or Agents in {fleet.place()}.")
    for standing in standings:
        if standing.state in FIXES:
            standing.fixes.append(FIXES[standing.state])
    if as_json:
        show_json([{wire_name(key): value for key, value in asdict(found).items()} for found in standings])
    elif standings:
        _describe(standings)


def _describe(standings: list[Standing]) -> None:
    show_table(["KIND", "NAME", "READY", "STATE", "TOOLS", "LINKS"], list(map(_row, standings)))
    for standing in standings:
        if standing.causes:
            show(f"\n{standing.kind} {standing.name}")
            for title, lines in (("Cause:", standing.causes), ("Log:", standing.log), ("Fix:", standing.fixes)):
                for number, line in enumerate(lines):
                    show(f"  {'' if number else title:7}{one_line(line, 1000)}")


def _row(standing: Standing) -> list[str]:
    links = {"uses": standing.uses, "used by": standing.used_by}
    tools = "" if standing.tools is None else str(standing.tools)
    words = "; ".join(f"{relation} {', '.join(others)}" for relation, others in links.items() if others)
    return [standing.kind, standing.name, str(standing.ready), standing.state, tools, words]


def link(standings: list[Standing], fleet: grants.Fleet, name_of: Callable[[Ref], str]) -> None:
    """Fills in who uses whom."""
    by_name = {(standing.kind, standing.name): standing for standing in standings}
    for ref, agent in sorted(fleet.agents.items()):
        for target, _ in grants.targets(agent, fleet):
            if user := by_name.get(("Agent", name_of(ref))):
                user.uses.append(("agent:" if target.kind == "Agent" else "") + name_of(target.ref))
            if used := by_name.get((target.kind, name_of(target.ref))):
                used.used_by.append(name_of(ref))
