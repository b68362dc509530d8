"""The names and ports by which a resource's objects are found in a cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # the command imports this module, and should not pay for pydantic
    from toolfleet_api.workload import Workload

GROUP = "toolfleet.dev"
CLI_ACCOUNT = "toolfleet.cli"  # the ServiceAccount, one per namespace, as which the command calls
PORT = 18443  # far from the ports that servers choose, since they share the pod's network
SERVICE_PORT = 8443
METRICS_PORT = 19090
REGISTRY_LABEL = f"{GROUP}/registry"
SERVING_LABEL = f"{GROUP}/serving"  # "false" on a pod that only shows a new revision's tools
WAKE_ANNOTATION = f"{GROUP}/wake"  # a new value on a sleeping server's registry ConfigMap wakes the server
RESERVED_PREFIX = "toolfleet."  # no spec may name such a Secret or ServiceAccount
CA_CONFIG_MAP = "toolfleet.ca"  # in every namespace with a resource, under the key `ca.crt`


class Ref(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def near(self, reference: str) -> Ref:
        """What `NAME` or `NAMESPACE/NAME` means in this object's spec."""
        namespace, _, name = reference.rpartition("/")
        return Ref(namespace or self.namespace, name)


def pod_label(role: str) -> str:
    return f"{GROUP}/{role}"


def child(resource: Workload) -> str:
    """The name of the Deployment, Service and NetworkPolicy."""
    return f"{resource.metadata.name}-{resource.role}"


def private(resource: Workload) -> str:
    """The name of the Secret with the config and keys."""
    return f"{RESERVED_PREFIX}{resource.role}.{resource.metadata.name}"


def registry(server: str) -> str:
    return f"{server}-tools"


def service_host(resource: Workload) -> str:
    return f"{child(resource)}.{resource.metadata.namespace}.svc"
