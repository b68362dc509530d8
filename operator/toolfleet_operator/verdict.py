"""What a reconcile concludes, and the conditions that say so."""

from dataclasses import dataclass, field

from toolfleet_api.config import Json, Problem
from toolfleet_api.text import one_line


class Stall(Exception):
    """The reconcile cannot go on until a person acts."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.problem = Problem(reason=reason, message=message)


@dataclass
class Verdict:
    ready: bool
    why: Problem
    reconciling: Problem | None = None
    stalled: Problem | None = None
    fields: Json = field(default_factory=dict)


def condition(status: Json, name: str) -> Json:
    return next((entry for entry in status.get("conditions", []) if entry["type"] == name), {})


def holds(status: Json, name: str) -> bool:
    return condition(status, name).get("status") == "True"


def next_status(old: Json, verdict: Verdict, generation: int, now: str) -> Json:
    def entry(name: str, true: bool, why: Problem, observed: int = generation) -> Json:
        before = condition(old, name)
        return {
            "type": name,
            "status": str(true),
            "reason": why.reason,
            "message": one_line(why.message, 1000),
            "observedGeneration": observed,
            "lastTransitionTime": before["lastTransitionTime"] if before.get("status") == str(true) else now,
        }

    reconciling = None if verdict.stalled else verdict.reconciling
    # While a change spreads, Ready speaks of the spec before it, so `kubectl wait` does not return early.
    served = holds(old, "Ready") and not holds(old, "Stalled")
    earlier = condition(old, "Ready")["observedGeneration"] if served else generation - 1
    observed = earlier if verdict.ready and reconciling else generation
    quiet = Problem(reason=verdict.why.reason, message="")
    conditions = [
        entry("Ready", verdict.ready, verdict.why, observed),
        entry("Reconciling", bool(reconciling), reconciling or quiet),
        entry("Stalled", bool(verdict.stalled), verdict.stalled or quiet),
    ]
    fields = {name: value for name, value in verdict.fields.items() if value not in (None, [])}
    return fields | {"observedGeneration": generation, "conditions": conditions}


def transitions(old: Json, new: Json) -> list[tuple[str, Problem]]:
    """The events, by type, that lead from one status to the next."""
    events = []
    for name, kind in (("Stalled", "Warning"), ("Ready", "Normal")):
        before, after = condition(old, name), condition(new, name)
        told = name == "Ready" and not holds(new, "Ready") and (holds(new, "Stalled") or not holds(old, "Ready"))
        changed = (before.get("status"), before.get("reason")) != (after["status"], after["reason"])
        if changed and not told and (name == "Ready" or holds(new, name)):
            events.append((kind, Problem(reason=after["reason"], message=after["message"])))
    if new.get("lastFailure") not in (None, old.get("lastFailure")):
        events.append(("Warning", Problem(reason="ServerExited", message=new["lastFailure"])))
    if new.get("revision") not in (None, old.get("revision")):
        events.append(("Normal", Problem(reason="RevisionAccepted", message=f"Accepted revision {new['revision']}.")))
    if blocked := sorted(set(new.get("blockedEgress", [])) - set(old.get("blockedEgress", []))):
        message = f"Refused a connection; to allow it, add to spec.sandbox.egress: {', '.join(blocked)}"
        message += " (a host needs :PORT, unless that is 443)"
        events.append(("Warning", Problem(reason="EgressBlocked", message=message)))
    return events
