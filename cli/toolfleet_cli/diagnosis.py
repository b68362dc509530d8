"""Reads how the servers and Agents of a namespace are doing, and why."""

import base64
import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from pydantic import ValidationError

from toolfleet_api import grants, names
from toolfleet_api.agent import Agent
from toolfleet_api.config import Json
from toolfleet_api.server import MCPServer
from toolfleet_cli.cluster import Cluster, held_users
from toolfleet_cli.fleet import Standing
from toolfleet_cli.kubectl import RESOURCES, Kubectl
from toolfleet_cli.logs import LOG_LINES, log_reader
from toolfleet_cli.status import link
from toolfleet_cli.terminal import Failure
from toolfleet_operator.verdict import condition, holds


def standings(cluster: Cluster, name: str | None) -> list[Standing]:
    kubectl = cluster.kubectl
    resources = kubectl.get(",".join(RESOURCES.values()))
    known = [resource["metadata"]["name"] for resource in resources]
    if name and name not in known:
        raise cluster.unknown("MCPServer or Agent", name, known)
    if not resources:
        return []
    namespace, guests = resources[0]["metadata"]["namespace"], []
    if any("agent" in caller for resource in resources for caller in resource["spec"].get("access", [])):
        with contextlib.suppress(Failure):  # not everyone may look into other namespaces
            guests = kubectl.get(RESOURCES["agent"], "--all-namespaces")
    chosen = [resource for resource in resources if name in (None, resource["metadata"]["name"])]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda resource: _standing(cluster, resource), chosen))
    link(found, _fleet(resources + guests), lambda ref: ref.name if ref.namespace == namespace else str(ref))
    return found


def _fleet(resources: list[Json]) -> grants.Fleet:
    servers, agents = {}, {}
    for resource in resources:
        with contextlib.suppress(ValidationError):  # written for a later release
            if resource["kind"] == "Agent":
                agent = Agent.model_validate(resource)
                agents[agent.ref] = agent
            else:
                server = MCPServer.model_validate(resource)
                servers[server.ref] = server
    return grants.Fleet(servers, agents, {})


def _standing(cluster: Cluster, resource: Json) -> Standing:
    status, name = resource.get("status", {}), resource["metadata"]["name"]
    ready, stalled = holds(status, "Ready"), holds(status, "Stalled")
    leading = condition(status, "Stalled" if stalled else "Ready")
    standing = Standing(resource["kind"], name, ready, leading.get("reason", "Unknown"), status.get("toolCount"))
    if not leading:
        standing.causes.append("The operator has not acted on it.")
        standing.fixes.append("Check that the operator runs, and that its chart lists this namespace.")
    reported = [leading, condition(status, "Ready")] if not ready else [leading] if stalled else []
    standing.causes += dict.fromkeys(_cause(found) for found in reported if found)
    standing.causes += [*status.get("warnings", []), *filter(None, [status.get("lastFailure")])]
    if held := status.get("held"):
        standing.causes += [*held["changes"], held_users(held)]
        approve = cluster.command_line("approve", name, f"--digest={held['digest']}")
        standing.fixes.append(f"Change the server back, or run: {approve}")
    if blocked := status.get("blockedEgress"):
        standing.causes.append("The sandbox refused a connection.")
        standing.fixes.append(f"If it is wanted, add to spec.sandbox.egress: {', '.join(blocked)}")
    if not ready or (stalled and not held) or status.get("lastFailure"):
        with contextlib.suppress(Failure):  # there may be no log yet, or no right to read it
            standing.log = _last_lines(cluster.kubectl, "agent" if resource["kind"] == "Agent" else "server", name)
    return standing


def _cause(found: Json) -> str:
    """A hold's message goes on with what `status.held` has in full."""
    return f"{found['message'].partition(':')[0]}:" if found["reason"] == "UpgradeHeld" else str(found["message"])


def _last_lines(kubectl: Kubectl, role: str, name: str) -> list[str]:
    """From the pod that is worst off, and from the first of its containers that has said anything."""
    pods = kubectl.get("pods", f"--selector={names.pod_label(role)}={name}")
    if not pods:
        return []
    pod = max(pods, key=lambda pod: (not holds(pod["status"], "Ready"), pod["metadata"]["creationTimestamp"]))
    unfinished = [found for found in pod["status"].get("initContainerStatuses", []) if not found["ready"]]
    containers = sorted(pod["status"].get("containerStatuses", []), key=lambda found: found["name"] != role)
    for container in unfinished[:1] or containers:
        arguments = [pod["metadata"]["name"], f"--container={container['name']}", f"--tail={LOG_LINES}"]
        if log := kubectl.run("logs", *arguments, "--limit-bytes=20000").splitlines():
            return list(map(log_reader(_secret_values(kubectl, pod["spec"])), log))
    return []


def _secret_values(kubectl: Kubectl, pod: Json) -> Iterator[str]:
    """Of those of the pod's Secrets that the user may read. The one with toolfleet's own keys is left alone."""
    for name in sorted(set(_secret_names(pod))):
        with contextlib.suppress(Failure):
            for secret in () if name.startswith(names.RESERVED_PREFIX) else kubectl.get("secrets", "--", name):
                yield from (
                    base64.b64decode(value).decode(errors="replace") for value in secret.get("data", {}).values()
                )


def _secret_names(part: object) -> Iterator[str]:
    """Wherever a pod's spec refers to one: in a variable, in `envFrom` or in a volume."""
    if isinstance(part, dict):
        for source in filter(None, map(part.get, ("secretKeyRef", "secretRef", "secret"))):
            if isinstance(source, dict):  # and not an option of a volume's driver
                yield from filter(None, map(source.get, ("name", "secretName")))
        part = list(part.values())
    for inner in part if isinstance(part, list) else ():
        yield from _secret_names(inner)
