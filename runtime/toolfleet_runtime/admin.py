"""The routes that every gateway and agent has: health and metrics for anyone, state for the operator."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable
from typing import Any
from urllib.parse import parse_qsl

import msgspec
import prometheus_client

from toolfleet_api.config import LOCAL, OPERATOR, State, digest
from toolfleet_runtime.asgi import HttpError, Receive, Scope, Send, respond
from toolfleet_runtime.callers import METADATA_PATH
from toolfleet_runtime.service import Service

log = logging.getLogger(__name__)
HEALTH_PATHS = ("/healthz", "/readyz", "/serverz", "/metrics")
_TEXT = b"text/plain; version=0.0.4; charset=utf-8"


class Admin:
    def __init__(self, service: Service[Any], config_digest: str) -> None:
        self.service = service
        self.config_digest = config_digest
        self.blocked: tuple[str, ...] = ()
        self.stopping = False

    def block(self, entry: str) -> None:
        if entry not in self.blocked:
            log.warning("Refused a connection; to allow it, add %r to spec.sandbox.egress.", entry)
            self.blocked = (*self.blocked[-9:], entry)
            self.service.notify()

    async def health(self, scope: Scope, _: Receive, send: Send) -> None:
        report = self.service.report
        if scope["path"] == "/metrics":
            await respond(send, 200, prometheus_client.generate_latest(), kind=_TEXT)
        elif scope["path"] == "/readyz" and not report.ready:
            await respond(send, 503, (report.problem.reason if report.problem else "Starting").encode(), kind=_TEXT)
        elif scope["path"] == "/serverz" and report.problem and report.problem.reason == "ServerHung":
            await respond(send, 503, kind=_TEXT)  # the kubelet then restarts an HTTP server's container
        else:
            await respond(send, 200 if scope["path"] in HEALTH_PATHS else 404, kind=_TEXT)

    def route(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        path, service = scope["path"], self.service
        if path.startswith("/admin/"):
            return self._report(scope, send)
        if path in HEALTH_PATHS and service.config.host.metrics_port is None:
            return self.health(scope, receive, send)
        if service.config.access.people and path.startswith(METADATA_PATH):
            return respond(send, 200, msgspec.json.encode(service.doorkeeper.metadata()))
        return service.handle(scope, receive, send)

    async def _report(self, scope: Scope, send: Send) -> None:
        try:
            await respond(send, 200, msgspec.json.encode(await self._answer(scope)))
        except HttpError as error:
            await respond(send, error.status, msgspec.json.encode({"error": error.message}), error.headers)

    async def _answer(self, scope: Scope) -> object:
        caller = await self.service.doorkeeper.identify(dict(scope["headers"]))
        if caller.name not in (OPERATOR, LOCAL):
            raise HttpError(403, "Only the operator may use /admin.")
        if scope["path"] == "/admin/catalog" and (catalog := self.service.catalog()) is not None:
            return catalog
        if scope["path"] != "/admin/state":
            raise HttpError(404, "There is nothing at this path yet.")
        query = dict(parse_qsl(scope["query_string"].decode("latin-1")))
        if query.get("after") == self._version() and query.get("wait", "").isdecimal() and not self.stopping:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(int(query["wait"])):
                    await self.service.changed.wait()
        return State(
            version=self._version(),
            config=self.config_digest,
            report=self.service.report,
            blocked=self.blocked,
            in_flight=self.service.load.take_peak(),
            idle_seconds=self.service.load.idle_seconds(),
        )

    def _version(self) -> str:
        return digest([self.config_digest, self.service.report, self.blocked])
