"""What is on record about a server: its registry entry, and its accepted revisions."""

from toolfleet_api import names, registry
from toolfleet_api.config import Catalog, Json
from toolfleet_api.server import MCPServer
from toolfleet_operator.build import metadata
from toolfleet_operator.kinds import CONFIG_MAP, REVISION
from toolfleet_operator.revisions import History


def registry_entry(server: MCPServer, catalog: Catalog, url: str) -> Json:
    head = metadata.child(CONFIG_MAP, server, names.registry(server.ref.name), {names.REGISTRY_LABEL: "true"})
    return head | registry.write(catalog, url)


def history_entry(server: MCPServer, history: History, number: int) -> Json:
    name = f"{names.child(server)}-{server.metadata.uid[:5]}-{number}"
    return metadata.child(REVISION, server, name) | {"revision": number, "data": history.stored()}
