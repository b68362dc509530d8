"""A workload's Service, and the endpoint that leads it to the activator."""

from toolfleet_api import names
from toolfleet_api.config import Json
from toolfleet_api.names import GROUP
from toolfleet_api.workload import Workload
from toolfleet_operator.build import metadata
from toolfleet_operator.build.network_policy import ACTIVATOR_PORT
from toolfleet_operator.kinds import SERVICE, SLICE


def service(resource: Workload, tls: bool) -> Json:
    port = {"name": "calls", "port": names.SERVICE_PORT, "targetPort": names.PORT}
    spec = {"selector": metadata.serving(resource), "ports": [port | {"appProtocol": "https" if tls else "http"}]}
    return metadata.child(SERVICE, resource) | {"spec": spec}


def activator_slice(resource: Workload, address: str) -> Json:
    labels = {"kubernetes.io/service-name": names.child(resource), "endpointslice.kubernetes.io/managed-by": GROUP}
    return metadata.child(SLICE, resource, f"{names.child(resource)}-activator", labels) | {
        "addressType": "IPv6" if ":" in address else "IPv4",
        "endpoints": [{"addresses": [address], "conditions": {"ready": True}}],
        "ports": [{"name": "calls", "port": ACTIVATOR_PORT, "protocol": "TCP"}],
    }
