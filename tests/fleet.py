"""Resources as models, and a cluster as the builders see it."""

from tests.keys import keyring
from toolfleet_api.agent import Agent
from toolfleet_api.config import Catalog
from toolfleet_api.grants import Fleet
from toolfleet_api.server import MCPServer
from toolfleet_operator.facts import Facts
from toolfleet_operator.settings import Settings, Surroundings
from toolfleet_operator.site import ClusterSite


def _model(kind, name, labels, spec):
    namespace, _, name = name.rpartition("/")
    metadata = {"name": name, "namespace": namespace or "default", "uid": f"uid-{name}", "labels": labels or {}}
    return kind.model_validate(
        {"apiVersion": "toolfleet.dev/v1alpha1", "kind": kind.__name__, "metadata": metadata, "spec": spec}
    )


def server(name="stock", labels=None, **spec):
    source = {} if spec.keys() & {"uvx", "npx", "url"} else {"image": "stock:1"}
    return _model(MCPServer, name, labels, source | spec)


def agent(*tools, name="clerk", **spec):
    return _model(Agent, name, None, {"model": {"name": "m"}, "tools": list(tools)} | spec)


def catalog(*names):
    return Catalog(tools=[{"name": name, "inputSchema": {"type": "object"}} for name in names])


def fleet(*resources, tools=("get_a", "get_b", "drop")):
    servers = {one.ref: one for one in resources if isinstance(one, MCPServer)}
    agents = {one.ref: one for one in resources if isinstance(one, Agent)}
    return Fleet(servers, agents, dict.fromkeys(servers, catalog(*tools)))


def site(**settings):
    return ClusterSite(
        Settings(namespace="toolfleet", image="toolfleet:1", **settings),
        Surroundings(name_server="10.96.0.10:53"),
        Facts(keyring(), "10.96.0.9"),
    )
