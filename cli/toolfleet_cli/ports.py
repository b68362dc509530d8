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


def reserved_port() -> int:
    """Any free port, for a process that is yet to start and that binds with SO_REUSEADDR.

    A closed connection leaves the port in TIME_WAIT, so that for a minute the kernel offers it to nobody else.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return int(listener.getsockname()[1])
