"""Stands in for sleeping servers: checks the caller, asks for a pod, holds the call, and passes it on."""

import asyncio
import contextlib
import ssl
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp

from toolfleet_api import names, resolver
from toolfleet_api.config import Host, encode
from toolfleet_api.server import MCPServer
from toolfleet_operator import metrics, scaling
from toolfleet_operator.autoscale import HANDOVER
from toolfleet_operator.context import Context
from toolfleet_operator.kinds import CONFIG_MAP
from toolfleet_operator.view import key_of
from toolfleet_runtime import mcp
from toolfleet_runtime.asgi import HttpError, Receive, Scope, Send, hang_up, respond
from toolfleet_runtime.callers import METADATA_PATH, Doorkeeper, Refused
from toolfleet_runtime.issuers import IssuerKeys
from toolfleet_runtime.load import Load

PATIENCE = 120  # seconds for a pod to become ready
DRAIN = 20  # seconds for held calls when the operator is told to stop
MAX_WAITING = 500  # calls per server
_HOP = (b"connection", b"transfer-encoding", b"keep-alive", b"expect")
_CLOSE = (b"connection", b"close")  # the next call should go straight to a pod


class Activator:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._issuers: dict[str, IssuerKeys] = {}  # by CA bundle
        self._files = tempfile.TemporaryDirectory()
        self._load = Load()

    async def drain(self) -> None:
        """Returns once the held calls are answered, and their servers' Services lead to pods again."""
        deadline = time.monotonic() + DRAIN
        while self._load.idle_seconds() < HANDOVER + 2 and time.monotonic() < deadline:
            await asyncio.sleep(0.1)

    def tls(self) -> ssl.SSLContext:
        """Presents the certificate of whichever server the client names."""

        def choose(connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: ssl.SSLContext) -> None:
            if servers := self._servers_at(name or ""):
                connection.context = _context(self._ctx.site.tls_pem(servers[0]))

        context = _context(self._ctx.site.facts.keyring.tls_pem(["toolfleet-operator"]))
        context.sni_callback = choose
        return context

    def _servers_at(self, host: str) -> list[MCPServer]:
        return [
            server
            for server in self._ctx.fleet.servers.values()
            if scaling.may_sleep(server)
            and host
            in (*self._ctx.site.host_names(server), server.spec.expose and urlsplit(server.spec.expose.url).hostname)
        ]

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        try:
            servers = self._servers_at(headers.get(b"host", b"").decode("latin-1").partition(":")[0].lower())
            if servers and scope["path"].startswith(METADATA_PATH):
                await respond(send, 200, encode((await self._doorkeeper(servers[0])).metadata()), [_CLOSE])
                return
            server = await self._admit(servers, headers)
            # A client that only listens for changes would keep the server awake for ever.
            listens = headers.get(b"mcp-method") == b"subscriptions/listen" or (
                scope["method"] != "POST" and scope["path"].startswith(("/mcp", "/admin"))
            )
            if listens and not self._address(server):
                raise HttpError(503 if scope["method"] == "POST" else 405, "The server sleeps; a call wakes it.")
            with self._load:
                await self._forward(server, scope, receive, send)
        except HttpError as error:
            code = {401: mcp.DENIED, 403: mcp.DENIED, 502: mcp.LOST}.get(error.status, mcp.UNAVAILABLE)
            await respond(send, error.status, mcp.RpcError(code, error.message).reply(None), [*error.headers, _CLOSE])

    async def _admit(self, servers: list[MCPServer], headers: dict[bytes, bytes]) -> MCPServer:
        """Where servers share a host name, the token's audience tells them apart."""
        refusal = HttpError(421, "No sleeping server has this host name; use the one in its status.url.")
        for server in servers:
            try:
                await (await self._doorkeeper(server)).identify(headers)
            except Refused as error:
                refusal = error
            else:
                return server
        raise refusal

    async def _doorkeeper(self, server: MCPServer) -> Doorkeeper:
        ctx, ref = self._ctx, server.spec.ca_bundle_ref
        access = resolver.access(server, ctx.fleet, ctx.site)
        found = await ctx.kube.get(CONFIG_MAP, server.ref.namespace, ref.name) if ref and access.people else None
        bundle = found.get("data", {}).get(ref.key, "") if ref and found else ""
        if bundle not in self._issuers:
            path = Path(self._files.name, str(len(self._issuers)))
            path.write_text(bundle)
            self._issuers[bundle] = IssuerKeys(Host(port=0, extra_ca_file=str(path) if bundle else None))
        return Doorkeeper(access, self._issuers[bundle])

    def _address(self, server: MCPServer) -> str | None:
        """Of a pod whose gateway is ready, which the kubelet learns up to a second later."""
        pods = self._ctx.notes_for(key_of(server), server.metadata.uid).pods
        return next((pod.address for pod in pods if pod.serving and pod.state and pod.state.report.ready), None)

    async def _wake(self, server: MCPServer) -> str:
        notes = self._ctx.notes_for(key_of(server), server.metadata.uid)
        if notes.waiting_calls >= MAX_WAITING:
            raise HttpError(503, f"{MAX_WAITING} calls already wait for the server to wake.", [(b"retry-after", b"2")])
        notes.waiting_calls += 1
        self._ctx.view.wanted_at[server.ref] = time.monotonic()
        self._ctx.queue.add(key_of(server))
        try:
            with metrics.HELD_CALLS.track_inprogress():
                async with asyncio.timeout(PATIENCE):
                    while not (address := self._address(server)):
                        notes.pods_changed = notes.pods_changed or asyncio.Event()
                        await notes.pods_changed.wait()
        except TimeoutError:
            raise HttpError(503, f"The server did not wake within {PATIENCE} s; its status says why.") from None
        finally:
            notes.waiting_calls -= 1
        return address

    async def _forward(self, server: MCPServer, scope: Scope, receive: Receive, send: Send) -> None:
        async def body() -> AsyncIterator[bytes]:
            while True:
                event = await receive()
                yield event.get("body", b"")
                if not event.get("more_body"):
                    return

        target = (scope["raw_path"] + b"?" + scope["query_string"]).rstrip(b"?").decode("latin-1")
        headers = [(n.decode(), v.decode("latin-1")) for n, v in scope["headers"] if n not in _HOP]
        try:
            response = await self._ctx.probes.session.request(
                scope["method"],
                **self._ctx.probes.dial(server, await self._wake(server), names.PORT, target),
                headers=headers,
                data=body() if scope["method"] == "POST" else None,
                timeout=aiohttp.ClientTimeout(sock_connect=10),
                allow_redirects=False,
            )
        except aiohttp.ClientError as error:
            raise HttpError(502, f"The call to the woken server failed: {type(error).__name__}.") from None
        async with response:
            head = [(name, value) for name, value in response.raw_headers if name.lower() not in _HOP]
            await send({"type": "http.response.start", "status": response.status, "headers": [*head, _CLOSE]})
            watcher = asyncio.ensure_future(hang_up(receive))
            watcher.add_done_callback(lambda _: response.close())
            with contextlib.suppress(aiohttp.ClientError):
                async for chunk in response.content.iter_any():
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                await send({"type": "http.response.body", "body": b""})
            watcher.cancel()


def _context(pem: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(pem)
        file.flush()
        context.load_cert_chain(file.name)
    return context
