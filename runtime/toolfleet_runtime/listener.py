"""An HTTP listener that leaves signals to its process."""

import contextlib
import socket
import ssl
from collections.abc import Iterator

import uvicorn

from toolfleet_runtime.asgi import App

CONNECTION_AGE = 15  # seconds; reconnecting is what spreads clients over new replicas
IDLE_TIMEOUT = 75  # longer than clients and ingress controllers keep an idle connection


class Listener(uvicorn.Server):
    def __init__(self, app: App, tls: ssl.SSLContext | None = None, lame_duck: float = 0) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                interface="asgi3",
                http="httptools",
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                date_header=False,
                timeout_keep_alive=IDLE_TIMEOUT,
                timeout_lame_duck=int(lame_duck),
                limit_connection_max_age=CONNECTION_AGE if lame_duck else None,
                ssl_context_factory=(lambda *_: tls) if tls else None,
            )
        )

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def bind(address: str, port: int) -> list[socket.socket]:
    """An empty address means every interface, of both families where the pod has both."""
    both = not address and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    return [socket.create_server((address, port), family=family, dualstack_ipv6=both, backlog=2048)]
