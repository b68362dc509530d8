"""`toolfleet approve`"""

from toolfleet_cli.cluster import Cluster, held_users
from toolfleet_cli.kubectl import RESOURCES
from toolfleet_cli.terminal import Failure, show, show_json, tell


def approve(cluster: Cluster, name: str, digest: str | None, as_json: bool) -> None:
    server = cluster.resource("server", name)
    if not (held := server.get("status", {}).get("held")):
        raise Failure(f"MCPServer {name} has no held revision.")
    if digest not in (None, held["digest"]):
        look = cluster.command_line("status", name)
        raise Failure(f"MCPServer {name} now holds {held['digest']}, not {digest}. See `{look}`.")
    tell("\n".join(["Held changes:", *(f"  {change}" for change in held["changes"])]))
    tell(held_users(held))
    cluster.kubectl.patch(RESOURCES["server"], name, {"spec": {"upgrades": {"approve": held["digest"]}}})
    if as_json:
        show_json({"server": name} | held)
    else:
        show(f"MCPServer {name}: approved {held['digest']}")
