"""`toolfleet gateway`: one gateway, in this process."""

import re
import secrets
import shutil
from collections.abc import Sequence
from typing import Literal

from toolfleet_api.config import Access, GatewayConfig, Host, Http, Stdio
from toolfleet_cli.endpoint import token_digest
from toolfleet_cli.ports import free_port
from toolfleet_cli.terminal import BadInput, Failure, tell
from toolfleet_gateway.service import Gateway
from toolfleet_runtime import hosting


def gateway(
    port: int,
    token: str | None,
    command: Sequence[str],
    url: str | None,
    sse: bool,
    isolation: Literal["caller", "session", "shared"],
) -> None:
    if command and not shutil.which(command[0]):
        raise Failure(f"{command[0]} is not a program on this machine, or is not executable.")
    if url and not re.match(r"https?://[^/]", url):
        raise BadInput("--url must start with http:// or https://.")
    port = free_port(port)
    address = f"http://127.0.0.1:{port}/mcp"
    config = GatewayConfig(
        name="gateway",
        host=Host(port=port, secret=secrets.token_urlsafe()),
        access=Access(audience=address, open=not token, local_token_sha256=token and token_digest(token)),
        upstream=Http(url=url, sse=sse) if url else Stdio(command=tuple(command)),
        isolation=isolation,
    )
    tell(f"Serving MCP at {address}{'' if token else ', to every program on this machine'}.")
    hosting.host(Gateway, config)
