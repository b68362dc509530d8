"""HTTP to a gateway or an agent on a loopback port. `http.client` loads far sooner than other clients."""

import contextlib
import hashlib
import http.client
import socket
import ssl
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import msgspec

from toolfleet_api.text import one_line
from toolfleet_cli.terminal import Failure

CONNECT_TIMEOUT = 10


@dataclass(frozen=True)
class Endpoint:
    url: str  # as the workload knows itself
    port: int  # where it is reached on loopback
    headers: Mapping[str, str]
    tls: ssl.SSLContext | None = None
    forwarded: bool = False  # the port accepts connections even when nothing is behind it


def token_digest(token: str) -> str:
    """What a gateway's or an agent's config holds in place of the bearer token."""
    return hashlib.sha256(token.encode()).hexdigest()


class Connection:
    """Raises `OSError` if the workload cannot be reached. After that, failures are `Failure`s."""

    def __init__(self, endpoint: Endpoint, peer: str) -> None:
        self._endpoint, self._peer, self._url = endpoint, peer, urlsplit(endpoint.url)
        self._socket = socket.create_connection(("127.0.0.1", endpoint.port), CONNECT_TIMEOUT)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if endpoint.tls:
            self._socket = endpoint.tls.wrap_socket(self._socket, server_hostname=self._url.hostname)
        self._http = http.client.HTTPConnection(self._url.netloc)
        self._http.sock, self._http.auto_open = self._socket, 0
        if endpoint.forwarded and not endpoint.tls:
            # With no handshake, only an answer shows that the pod is still there.
            self._http.request("GET", "/admin/")
            self._http.getresponse().read()
        self._socket.settimeout(None)

    def messages(self, path: str | None, headers: Mapping[str, str], body: bytes | None = None) -> Iterator[Any]:
        """The JSON answer, or each event of a stream. With no path, the URL's own is used."""
        try:
            method, headers = "POST" if body else "GET", {**self._endpoint.headers, **headers}
            self._http.request(method, path or self._url.path, body, headers)
            with self._http.getresponse() as response:
                kind = response.headers.get_content_type()
                if kind == "text/event-stream":
                    data = (line[5:].strip() for line in response if line.startswith(b"data:"))
                    yield from (msgspec.json.decode(event) for event in data if event not in (b"", b"[DONE]"))
                elif kind == "application/json":
                    yield msgspec.json.decode(response.read())
                else:
                    text = one_line(response.read(1000).decode(errors="replace"))
                    raise Failure(f"{self._peer} answered {response.status}: {text}")
        except (OSError, http.client.HTTPException, msgspec.DecodeError) as error:
            raise Failure(f"{self._peer} broke off its answer; the request may have had an effect. {error}") from None

    def close(self) -> None:
        """Hanging up cancels the request. Any thread may do it."""
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
        self._socket.close()
