"""Objects with no owner, since they must outlive any one resource."""

from toolfleet_api import names
from toolfleet_api.config import Json
from toolfleet_api.names import CLI_ACCOUNT
from toolfleet_api.workload import Storage, Workload
from toolfleet_operator.build import metadata
from toolfleet_operator.kinds import ACCOUNT, CLAIM, CONFIG_MAP


def claim(resource: Workload, storage: Storage) -> Json:
    spec: Json = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": str(storage.size)}}}
    spec |= {"storageClassName": storage.storage_class_name} if storage.storage_class_name else {}
    head = metadata.unowned(CLAIM, resource.ref.namespace, names.private(resource), metadata.identity(resource))
    return head | {"spec": spec}


def for_clients(namespace: str, bundle: str) -> list[Json]:
    return [
        metadata.unowned(ACCOUNT, namespace, CLI_ACCOUNT),
        metadata.unowned(CONFIG_MAP, namespace, names.CA_CONFIG_MAP) | {"data": {"ca.crt": bundle}},
    ]
