"""An agent's pod."""

import contextlib

from pydantic import ValidationError

from toolfleet_api.agent import Agent, AgentSpec
from toolfleet_api.config import Json, digest, encode
from toolfleet_api.fields import seconds
from toolfleet_api.names import GROUP
from toolfleet_operator.build import containers, pod
from toolfleet_operator.pods import REVISION_LABEL
from toolfleet_operator.settings import Settings

_MODULES, _FIXED = f"{GROUP}/modules", f"{GROUP}/fixed"
# A pod gets these fields' keys and files at its start. With a later URL, it would send one provider's key to another.
_FIXED_FIELDS = {"model", "fallback_models", "memory", "ca_bundle_ref"}


def forms(agent: Agent, current: Json, others: list[Json]) -> dict[str, Agent]:
    """The Agent as each revision runs it: first the current template's, then those of other pods and templates."""
    found = {current["metadata"]["labels"][REVISION_LABEL]: agent}
    for head in (other["metadata"] for other in others):
        if (revision := head["labels"].get(REVISION_LABEL)) and revision not in found:
            found[revision] = _as_started(agent, head.get("annotations", {}))
    return found


def _as_started(agent: Agent, annotations: dict[str, str]) -> Agent:
    modules = annotations.get(_MODULES, "").split()  # a new one may need the new image
    changes: Json = {"tools": [entry for entry in agent.spec.tools if entry.python in (None, *modules)]}
    with contextlib.suppress(ValidationError):  # somebody has edited it, and that is being undone
        started = AgentSpec.model_validate_json(annotations.get(_FIXED, ""))
        changes |= {name: getattr(started, name) for name in _FIXED_FIELDS}
    return agent.model_copy(update={"spec": agent.spec.model_copy(update=changes)})


def template(agent: Agent, settings: Settings, content: str, *, stateful: bool, exclusive: bool) -> Json:
    user = containers.user_part(agent, settings.workloads.agent_resources)
    host = containers.host_part(agent, "toolfleet_agent", settings, stateful)
    container = user | host | containers.image(agent.spec.image, agent, settings)
    container |= {
        "name": "agent",
        "env": containers.environment(user["env"], host["env"]),
        "volumeMounts": user["volumeMounts"] + host["volumeMounts"],
    }
    spec = {"containers": [container], "terminationGracePeriodSeconds": pod.grace(seconds(agent.spec.limits.timeout))}
    modules = sorted({entry.python for entry in agent.spec.tools if entry.python})
    fixed = agent.spec.model_dump(mode="json", include=_FIXED_FIELDS, by_alias=True, exclude_defaults=True)
    marks = {_FIXED: encode(fixed).decode()} | ({_MODULES: " ".join(modules)} if modules else {})
    revision = f"agent-{digest(marks)[:10]}"
    built = pod.template(agent, settings, spec, {}, revision=revision, content=content, exclusive=exclusive)
    built["metadata"]["annotations"] |= marks
    return built
