"""Loopback ports."""

import os
import socket

from toolfleet_cli.terminal import Failure


def free_port(wanted: int = 0) -> int:
    """That port if it is free, or any free port for 0."""
    try:
        with socket.create_server(("127.0.0.1", wanted)) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        raise Failure(f"Cannot listen on port {wanted}: {os.strerror(error.errno or 0)}.") from None
