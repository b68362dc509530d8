"""HTTP to gateways and other Agents. Only what provably did not run is sent again."""

import asyncio
import ssl
import time
from collections.abc import Callable
from typing import NamedTuple

import aiohttp
import msgspec

from toolfleet_api.config import USER_HEADER, Json
from toolfleet_runtime import mcp, tls, tracing

SETTLING = 6  # seconds after a new config in which a grant or a network rule may still be on its way
PATIENCE = 0.5  # seconds of further attempts to connect at other times
# A dropped packet looks like a slow peer: give up on the first attempt early, and on later ones late.
_FIRST, _LATER = (aiohttp.ClientTimeout(total=None, connect=seconds) for seconds in (1.5, 3))
_PAUSE = 0.15


class Unreachable(Exception):
    """Nothing was sent."""


class Lost(Exception):
    """The request may have arrived, but no usable answer did."""


class Answer(NamedTuple):
    status: int
    body: Json
    session: str | None


class Peers:
    def __init__(self) -> None:
        self._http: aiohttp.ClientSession | None = None
        self._authorization: Callable[[str], str | None] = lambda _: None
        self._tls: ssl.SSLContext | bool = True
        self._settled = 0.0

    def configure(self, authorization: Callable[[str], str | None], ca: str | None, settling: float = 0) -> None:
        """`authorization` gives the header for an audience."""
        self._authorization, self._tls = authorization, tls.fleet(ca) if ca else True
        self._settled = time.monotonic() + settling

    async def request(
        self, audience: str, headers: dict[str, str], body: bytes, user: str | None, path: str = "", verb: str = "POST"
    ) -> Answer:
        started, timeout = time.monotonic(), _FIRST
        while True:
            shared = {
                "authorization": self._authorization(audience),
                "traceparent": tracing.traceparent(),
                USER_HEADER: user,
            }
            try:
                answer = await self._send(
                    verb, audience + path, headers | {k: v for k, v in shared.items() if v}, body, timeout
                )
                if not _refused(answer) or time.monotonic() > self._settled:
                    return answer
            except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
                if timeout is _LATER and time.monotonic() > max(self._settled, started + PATIENCE):
                    raise Unreachable(str(error)) from None
            except aiohttp.ClientError as error:
                raise Lost(f"the connection broke ({type(error).__name__})") from None
            timeout = _LATER
            await asyncio.sleep(_PAUSE)

    async def _send(
        self, verb: str, url: str, headers: dict[str, str], body: bytes, timeout: aiohttp.ClientTimeout
    ) -> Answer:
        self._http = self._http or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ttl_dns_cache=1),  # a re-created server has a new address
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("accept-encoding", "user-agent"),
        )
        async with self._http.request(
            verb, url, headers=headers, data=body, ssl=self._tls, timeout=timeout, allow_redirects=False
        ) as response:
            content = await response.read()
        try:
            decoded = msgspec.json.decode(content, type=Json)
        except (ValueError, RecursionError):
            decoded = {}
        return Answer(response.status, decoded, response.headers.get("mcp-session-id"))

    async def close(self) -> None:
        if self._http:
            await self._http.close()


def _refused(answer: Answer) -> bool:
    error = answer.body.get("error")
    return answer.status in (401, 403) or (isinstance(error, dict) and error.get("data") == mcp.UNSENT)
