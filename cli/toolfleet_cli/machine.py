"""Ports, credentials and state directories for the resources of a local fleet."""

import os
import secrets
from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

from toolfleet_api import config
from toolfleet_api.agent import Agent
from toolfleet_api.grants import Resource
from toolfleet_api.names import Ref
from toolfleet_api.server import MCPServer
from toolfleet_cli.endpoint import Endpoint, token_digest
from toolfleet_cli.manifests import Key, key_of
from toolfleet_cli.ports import free_port, reserved_port


class Machine:
    """This machine as a `resolver.Site`."""

    def __init__(self, project: Path, token: str, first_port: int | None) -> None:
        home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        self._state = home / "toolfleet" / config.digest(str(project.resolve()))
        self._token, self._next_port = token, first_port
        self._ports: dict[Key, int] = {}
        self._keys: dict[Ref, bytes] = defaultdict(lambda: secrets.token_bytes(32))
        self._secret = secrets.token_urlsafe()

    def port(self, resource: Resource) -> int:
        while (key := key_of(resource)) not in self._ports:
            port = free_port(self._next_port) if self._next_port else reserved_port()
            self._next_port = self._next_port and port + 1
            if port not in self._ports.values():
                self._ports[key] = port
        return self._ports[key]

    def state(self, resource: Resource) -> Path:
        return self._state / folder(resource)

    def endpoint(self, resource: Resource) -> Endpoint:
        return Endpoint(self.url(resource), self.port(resource), {"authorization": f"Bearer {self._token}"})

    def url(self, resource: Resource) -> str:
        return f"http://127.0.0.1:{self.port(resource)}{'/mcp' if isinstance(resource, MCPServer) else ''}"

    def host(self, resource: Resource) -> config.Host:
        return config.Host(port=self.port(resource), secret=self._secret, state_dir=str(self.state(resource)))

    def base_access(self) -> config.Access:
        return config.Access(local_token_sha256=token_digest(self._token))

    def signing_key(self, agent: Agent) -> str:
        from toolfleet_runtime import tokens  # slow to load, and of no use without Agents

        return tokens.key_text(self._keys[agent.ref])

    def public_keys(self, agent: Agent) -> config.Names:
        from toolfleet_runtime import tokens

        return (tokens.public_half(self.signing_key(agent)),)


def folder(resource: Resource) -> str:
    return f"{resource.role}.{quote(resource.ref.namespace, safe='')}.{resource.ref.name}"
