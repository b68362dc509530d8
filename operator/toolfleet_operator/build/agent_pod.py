"""An agent's pod."""

from toolfleet_api.agent import Agent
from toolfleet_api.config import Json, digest
from toolfleet_api.fields import seconds
from toolfleet_api.names import GROUP
from toolfleet_operator.build import containers, pod
from toolfleet_operator.settings import Settings

_MODULES = f"{GROUP}/modules"


def revision_of(modules: list[str]) -> str:
    """A pod is told to import only the modules that it started with: a new one may need the new image."""
    return f"agent-{digest(modules)[:10]}" if modules else "agent"


def modules_of(head: Json) -> list[str]:
    """From the metadata of a pod or a template."""
    return str(head.get("annotations", {}).get(_MODULES, "")).split()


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
    built = pod.template(agent, settings, spec, {}, revision=revision_of(modules), content=content, exclusive=exclusive)
    built["metadata"]["annotations"] |= {_MODULES: " ".join(modules)} if modules else {}
    return built
