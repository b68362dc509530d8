"""An HTTP listener that leaves signals to its process."""

import asyncio
import contextlib
import functools
import gc
import socket
import ssl
import weakref
from collections.abc import Iterator
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from toolfleet_runtime.asgi import AT_ONCE, App

CONNECTION_AGE = 15  # seconds; reconnecting is what spreads clients over new replicas
IDLE_TIMEOUT = 75  # longer than clients and ingress controllers keep an idle connection


class _Connection(HttpToolsProtocol):
    """Adds `AT_ONCE`. Head and body in two writes cost a second system call, and wake the client twice."""

    _reaper: asyncio.TimerHandle | None = None

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        scope: Any = cycle.scope
        scope[AT_ONCE] = functools.partial(self._answer, weakref.ref(cycle))
        super()._start_asgi_task(cycle, app)

    def _answer(self, request: "weakref.ref[RequestResponseCycle]", body: bytes) -> bool:
        cycle = request()
        if not cycle or cycle.response_started or cycle.disconnected or not cycle.keep_alive or self.flow.write_paused:
            return False
        head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(body)
        self.transport.writelines((head, body) if len(body) > 16384 else (head + body,))
        cycle.response_started = cycle.response_complete = True
        cycle.message_event.set()
        if self.pipeline:
            self.on_response_complete()
            return True
        self.flow.resume_reading()
        self._answered = self.loop.time()
        self._reaper = self._reaper or self.loop.call_later(IDLE_TIMEOUT, self._reap)
        return True

    def _reap(self) -> None:
        """uvicorn's idle timeout, without a new timer for each request."""
        left, self._reaper = self._answered + IDLE_TIMEOUT - self.loop.time(), None
        if left > 0:
            self._reaper = self.loop.call_later(left, self._reap)
        elif self.cycle.response_complete and not self.timeout_keep_alive_task:
            self.timeout_keep_alive_task = self.loop.call_later(1, self.timeout_keep_alive_handler)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._reaper:
            self._reaper.cancel()
        super().connection_lost(exc)


class Listener(uvicorn.Server):
    def __init__(self, app: App, tls: ssl.SSLContext | None = None, lame_duck: float = 0) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                interface="asgi3",
                http=_Connection,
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

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        gc.set_threshold(10_000)  # at the default, the collector keeps walking the calls in flight
        await super().startup(sockets)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def bind(address: str, port: int) -> list[socket.socket]:
    """An empty address means every interface, of both families where the pod has both."""
    both = not address and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    return [socket.create_server((address, port), family=family, dualstack_ipv6=both, backlog=2048)]
