"""Signed names for what lives in one replica, and the way there from any other."""

import base64
import contextlib
import hmac
import os
import secrets
import time
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from toolfleet_api.config import Host
from toolfleet_gateway.calls import Owner
from toolfleet_runtime import tls
from toolfleet_runtime.asgi import Scope, Send
from toolfleet_runtime.mcp import LOST, RpcError

if TYPE_CHECKING:
    import aiohttp

PROOF_PATH = "/replica"
FORWARDED = b"toolfleet-forwarded"
TRUST = 5  # seconds for which a replica is taken to be still there, or still gone
_HOP_BY_HOP = (b"connection", b"keep-alive", b"transfer-encoding", b"expect", b"upgrade")


class Home(NamedTuple):
    instance: str
    address: str


class Replicas:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.home = Home(secrets.token_urlsafe(6), os.environ.get("TOOLFLEET_POD_IP", ""))
        self._alive: dict[Home, tuple[float, bool]] = {}
        self._http: aiohttp.ClientSession | None = None

    def _seals(self, *parts: object) -> list[bytes]:
        keys, content = (self.host.secret, *self.host.older_secrets), msgspec.json.encode(parts)
        return [hmac.digest(key.encode(), content, "sha256")[:16].hex().encode() for key in keys]

    def sign(self, owner: Owner, content: bytes = b"") -> bytes:
        """A unique name that is of use to this owner alone."""
        body = base64.urlsafe_b64encode(msgspec.msgpack.encode([self.home, secrets.token_bytes(16), content]))
        return b"%b.%b" % (body := body.rstrip(b"="), self._seals("name", owner, body)[0])

    def verify(self, owner: Owner, name: bytes) -> tuple[Home, bytes] | None:
        body, _, seal = name.partition(b".")
        if any(hmac.compare_digest(seal, ours) for ours in self._seals("name", owner, body)):
            with contextlib.suppress(ValueError):
                home, _, content = msgspec.msgpack.decode(
                    base64.urlsafe_b64decode(body + b"=="), type=tuple[Home, bytes, bytes]
                )
                return home, content
        return None

    def proof(self, challenge: bytes, home: Home | None = None) -> list[bytes]:
        return self._seals("proof", home or self.home, challenge)

    def _request(self, home: Home, method: str, target: str, **options: Any) -> Any:
        import aiohttp

        timeout = aiohttp.ClientTimeout(total=options.pop("total", None), connect=2)
        self._http = self._http or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2), auto_decompress=False
        )
        host = self.host
        if host.tls_name and host.fleet_ca:
            options |= {"ssl": tls.fleet(host.fleet_ca), "server_hostname": host.tls_name}
        address = f"[{home.address}]" if ":" in home.address else home.address
        url = f"{'https' if host.tls_name else 'http'}://{address}:{host.port}{target}"
        return self._http.request(method, url, allow_redirects=False, timeout=timeout, **options)

    async def _is_there(self, home: Home) -> bool:
        """Its address may have passed to a stranger, who must not be sent a caller's token."""
        import aiohttp

        until, there = self._alive.get(home, (0, False))
        if time.monotonic() > until:
            challenge, there = secrets.token_hex(16), False
            with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                async with self._request(home, "GET", f"{PROOF_PATH}?{challenge}", total=3) as response:
                    there = await response.content.read(64) in self.proof(challenge.encode(), home)
            if len(self._alive) > 1024:
                self._alive.clear()
            self._alive[home] = time.monotonic() + (TRUST if there else 6 * TRUST), there
        return there

    async def forward(self, home: Home, scope: Scope, body: bytes, send: Send) -> bool:
        """Has the replica answer the request. False if it is gone, and never saw the request."""
        if (
            not (self.host.secret and home.address)
            or FORWARDED in dict(scope["headers"])
            or not await self._is_there(home)
        ):
            return False
        import aiohttp

        headers = [(k.decode("latin-1"), v.decode("latin-1")) for k, v in scope["headers"] if k not in _HOP_BY_HOP]
        headers.append((FORWARDED.decode(), "1"))
        target, started = f"{scope['path']}?{scope['query_string'].decode('latin-1')}", False
        try:
            async with self._request(home, scope["method"], target, headers=headers, data=body) as response:
                answer = [(key, value) for key, value in response.raw_headers if key.lower() not in _HOP_BY_HOP]
                await send({"type": "http.response.start", "status": response.status, "headers": answer})
                started = True
                async for chunk in response.content.iter_any():
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            self._alive.pop(home, None)
            return False
        except aiohttp.ClientError:
            if not started:
                raise RpcError(LOST, "The replica that holds this session went away.", status=502) from None
        finally:
            if started:
                with contextlib.suppress(RuntimeError):  # the body is shorter than its header said
                    await send({"type": "http.response.body", "body": b""})
        return True

    async def close(self) -> None:
        if self._http:
            await self._http.close()
