"""An agent's pod."""

from toolfleet_api.agent import Agent
from toolfleet_api.config import Json
from toolfleet_api.fields import seconds
from toolfleet_operator.build import containers, pod
from toolfleet_operator.settings import Settings

REVISION = "agent"  # an Agent has one config for all of its pods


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
    return pod.template(agent, settings, spec, {}, revision=REVISION, content=content, exclusive=exclusive)
