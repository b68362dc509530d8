"""The Secret from which a workload's pods run."""

import base64

from toolfleet_api import names
from toolfleet_api.config import Json
from toolfleet_api.workload import Workload
from toolfleet_operator.build import metadata
from toolfleet_operator.kinds import SECRET

INSTALL_KEY = "install"
LIMIT = 1024 * 1024


def config_key(revision: str) -> str:
    return f"{revision}.json.gz"


def lock_key(revision: str) -> str:
    return f"{revision}.lock.gz"


def secret(resource: Workload, files: dict[str, bytes]) -> Json:
    data = {name: base64.b64encode(content).decode() for name, content in files.items()}
    return metadata.child(SECRET, resource, names.private(resource)) | {"data": data}
