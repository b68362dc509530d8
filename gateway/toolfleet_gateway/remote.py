"""Requests to an HTTP server: credentials, redirects, and what each failure means for a call."""

import contextlib
from collections.abc import AsyncIterator

import aiohttp
from yarl import URL

from toolfleet_api.config import Host, Http
from toolfleet_gateway.credentials import REFUSED, Credentials
from toolfleet_gateway.framing import TooLarge
from toolfleet_gateway.wire import Down, too_large
from toolfleet_runtime import tls
from toolfleet_runtime.asgi import MAX_MESSAGE
from toolfleet_runtime.mcp import LOST

KEEP_ALIVE = 4  # seconds; Node and uvicorn close at 5, and a call that races with that cannot be replayed
REDIRECTS = (301, 302, 307, 308)


class Remote:
    def __init__(self, config: Http, host: Host) -> None:
        self.url = URL(config.url)
        self.place = str(self.url.origin())  # a path or a query may hold a key
        self._credentials = Credentials(config, host.state_dir)
        secure = self.url.scheme == "https" or config.oauth
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                ssl=tls.outside(host) if secure else True, limit=0, keepalive_timeout=KEEP_ALIVE
            ),
            timeout=aiohttp.ClientTimeout(total=None, connect=10),
            cookie_jar=aiohttp.DummyCookieJar(),  # a cookie would pass from one caller to the next
            headers={"user-agent": "toolfleet-gateway"},
        )

    @contextlib.asynccontextmanager
    async def request(
        self, method: str, headers: dict[str, str], body: bytes | None = None, url: URL | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Raises `Down`, also for what goes wrong while the answer is read."""
        try:
            async with await self._send(method, headers, body, url) as response:
                yield response
        except TooLarge:
            raise too_large() from None
        except aiohttp.ClientConnectorCertificateError:
            raise Down(
                "UntrustedCertificate", f"The certificate of {self.place} is not trusted. Set spec.caBundleRef."
            ) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Down("Unreachable", f"{self.place} cannot be reached ({type(error).__name__}).") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise Down("Unreachable", f"The connection to {self.place} broke ({type(error).__name__}).", LOST) from None

    async def _send(
        self, method: str, headers: dict[str, str], body: bytes | None, url: URL | None
    ) -> aiohttp.ClientResponse:
        target, renewed = url or self.url, False
        for _ in range(6):
            proof = await self._credentials.headers(self._http)
            response = await self._http.request(
                method, target, headers=headers | proof, data=body, allow_redirects=False
            )
            if response.status not in (401, 403, *REDIRECTS):
                self.url = self.url if url or not response.ok else target
                return response
            response.release()
            if response.status in REDIRECTS:
                target = self.within(response.headers.get("location", ""), target)
            elif response.status == 401 and not renewed and self._credentials.rejected(proof):
                renewed = True
            else:
                raise Down(REFUSED, f"{self.place} answered HTTP {response.status}. Check spec.headers or spec.oauth.")
        raise Down("Unreachable", f"{self.place} redirects in a circle.")

    def within(self, reference: str, base: URL) -> URL:
        """Credentials go to the configured origin alone. Behind a proxy, a server often mistakes its own scheme."""
        target = base.join(URL(reference))
        if target.host != base.host or target.explicit_port not in (None, base.port):
            raise Down(REFUSED, f"{self.place} points to another origin. If you trust that one, put it in spec.url.")
        return base.join(target.relative())

    async def close(self) -> None:
        await self._credentials.settle()
        await self._http.close()


async def read_all(response: aiohttp.ClientResponse) -> bytes:
    size, chunks = 0, []
    async for chunk in response.content.iter_any():
        if (size := size + len(chunk)) > MAX_MESSAGE:
            raise TooLarge
        chunks.append(chunk)
    return b"".join(chunks)
