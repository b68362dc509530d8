"""The kinds of object that the operator touches."""

from typing import NamedTuple

from toolfleet_api.names import GROUP, Ref
from toolfleet_api.workload import API_VERSION

MANAGED_BY = {f"{GROUP}/managed": "true"}
_OURS = f"{GROUP}/managed=true"


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str
    labels: str = ""  # only such objects are watched
    fields: str = ""

    def path(self, namespace: str | None, name: str = "") -> str:
        root = "/api/v1" if self.api_version == "v1" else f"/apis/{self.api_version}"
        return "/".join(filter(None, (root, namespace and f"namespaces/{namespace}", self.plural, name)))


class Key(NamedTuple):
    """Names an MCPServer or an Agent."""

    role: str
    ref: Ref

    def __str__(self) -> str:
        return f"{RESOURCES[self.role].name} {self.ref}"


SERVER = Kind(API_VERSION, "MCPServer", "mcpservers")
AGENT = Kind(API_VERSION, "Agent", "agents")
POD = Kind("v1", "Pod", "pods", _OURS)
SERVICE = Kind("v1", "Service", "services")
SECRET = Kind("v1", "Secret", "secrets", fields="type!=helm.sh/release.v1")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", _OURS)
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", _OURS)
REVISION = Kind("apps/v1", "ControllerRevision", "controllerrevisions", _OURS)
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", _OURS)
BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", _OURS)
SLICE = Kind(
    "discovery.k8s.io/v1", "EndpointSlice", "endpointslices", f"endpointslice.kubernetes.io/managed-by={GROUP}"
)
EVENT = Kind("v1", "Event", "events")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")

RESOURCES = {"server": SERVER, "agent": AGENT}
WATCHED = (
    *(SERVER, AGENT, POD, SERVICE, SECRET, CONFIG_MAP, CLAIM, ACCOUNT),
    *(DEPLOYMENT, REVISION, NETWORK_POLICY, BUDGET, SLICE),
)
BY_NAME = {kind.name: kind for kind in WATCHED}
