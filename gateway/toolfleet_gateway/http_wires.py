"""The two HTTP transports: Streamable HTTP, and the HTTP+SSE of 2024-11-05."""

import asyncio
import contextlib
from abc import abstractmethod

from aiohttp import ClientResponse
from yarl import URL

from toolfleet_api.config import Host, Http
from toolfleet_gateway.framing import Events
from toolfleet_gateway.messages import ServerError, parse
from toolfleet_gateway.remote import Remote, read_all
from toolfleet_gateway.wire import Down, Sink, Stale, Upstream, Wire, spawn
from toolfleet_runtime.mcp import BUSY, LOST, RpcError

EVENTS = "text/event-stream"
POSTING = {"content-type": "application/json", "accept": f"application/json, {EVENTS}"}
_PING = b'{"jsonrpc":"2.0","id":"check","method":"ping","params":{}}'


class HttpWire(Wire):
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._posts: dict[object, asyncio.Task[None]] = {}
        self._notice: asyncio.Task[None] | None = None
        self._reader: asyncio.Task[None] | None = None

    @abstractmethod
    async def post(self, data: bytes, request_id: int | None, headers: dict[str, str]) -> None: ...

    async def open(self, sink: Sink) -> None:
        self._sink = sink

    def send(self, data: bytes, request_id: int | None = None, headers: dict[str, str] | None = None) -> None:
        key = object() if request_id is None else request_id
        task = self._posts[key] = spawn(self._deliver(data, request_id, POSTING | (headers or {}), self._notice))
        task.add_done_callback(lambda _: self._posts.pop(key))
        if request_id is None:
            self._notice = task

    async def _deliver(
        self, data: bytes, request_id: int | None, headers: dict[str, str], after: asyncio.Task[None] | None
    ) -> None:
        if after and not after.done():
            await asyncio.wait([after], timeout=2)  # `initialized` must arrive before the first request
        try:
            await self.post(data, request_id, headers)
        except RpcError as error:
            if request_id is not None:
                self._sink.failed(request_id, error)

    async def close(self) -> None:
        tasks = [*self._posts.values(), *filter(None, [self._reader])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _check_session(self, status: int, body: bytes, headers: dict[str, str], url: URL | None = None) -> None:
        """Raises `Stale` if this answer comes from a server that has forgotten the session."""
        if _disowns(status, body) and await self._is_forgotten(headers, url):
            self._sink.retire()
            raise Stale

    async def _is_forgotten(self, headers: dict[str, str], url: URL | None) -> bool:
        """A tool that has run may fail with the same status and words, and its call must not be sent again."""
        with contextlib.suppress(Down):
            async with self._remote.request("POST", headers | POSTING, _PING, url) as response:
                return _disowns(response.status, await read_all(response))
        return False

    def _refusal(self, response: ClientResponse, hint: str) -> RpcError:
        said = f"{self._remote.place} answered HTTP {response.status}"
        if response.status == 429:
            return RpcError(BUSY, f"{said}. Try again later.")
        if response.status >= 500:
            return Down("Unreachable", f"{said}.", LOST)
        return Down("WrongTransport", f"{said}, and not in MCP. Check the path. {hint}")


class Streamable(HttpWire):
    streams = True
    _session: str | None = None

    def _headers(self) -> dict[str, str]:
        known = {"mcp-session-id": self._session, "mcp-protocol-version": self.version}
        return {name: value for name, value in known.items() if value}

    async def post(self, data: bytes, request_id: int | None, headers: dict[str, str]) -> None:
        events = Events()
        async with self._remote.request("POST", self._headers() | headers, data) as response:
            if response.ok and not self.version:
                self._session = response.headers.get("mcp-session-id")
            if response.ok and response.content_type == EVENTS:
                await self._read(response, events, request_id)
            elif response.status == 200 and "json" in response.content_type:
                self._sink.received(await read_all(response), request_id)
            elif request_id is not None:
                body = await read_all(response)
                if self._session:
                    await self._check_session(response.status, body, self._headers())
                raise self._error(response, body)
        while events.last_id and self._session and request_id is not None and self._sink.awaits(request_id):
            await asyncio.sleep(events.retry)  # the server hung up on purpose, and wants to be polled
            if not await self._get(events := _resumed(events), request_id):
                break
        raise Down("Unreachable", f"{self._remote.place} ended its response without an answer.", LOST)

    def _error(self, response: ClientResponse, body: bytes) -> RpcError:
        with contextlib.suppress(RpcError):
            if response.status not in (405, 429) and (message := parse(body)).jsonrpc and message.error:
                return ServerError(message.error)
        return self._refusal(response, "If it speaks the older HTTP+SSE, set spec.transport to sse.")

    async def _read(self, response: ClientResponse, events: Events, origin: int | None) -> None:
        async for chunk in response.content.iter_any():
            for kind, data in events.feed(chunk):
                if kind == b"message":
                    self._sink.received(data, origin)
            if origin is not None and not self._sink.awaits(origin) and not response.content.is_eof():
                # The end of the body is worth a moment, since it frees the connection for the next call.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(1):
                        await response.content.wait_eof()
                return

    async def _get(self, events: Events, origin: int | None) -> bool:
        """Whether the server offers the stream."""
        resume = {"last-event-id": events.last_id.decode("latin-1")} if events.last_id else {}
        async with self._remote.request("GET", self._headers() | resume | {"accept": EVENTS}) as response:
            if offered := response.ok and response.content_type == EVENTS:
                await self._read(response, events, origin)
            return offered

    def listen(self) -> None:
        if self._session and (not self._reader or self._reader.done()):
            self._reader = spawn(self._follow())

    async def _follow(self) -> None:
        events = Events()
        while await self._get(events := _resumed(events), None):
            await asyncio.sleep(max(events.retry, 0.1))

    def abandon(self, request_id: int) -> None:
        if task := self._posts.get(request_id):
            task.cancel()

    async def close(self) -> None:
        await super().close()
        if self._session:
            with contextlib.suppress(Down, TimeoutError):
                async with asyncio.timeout(2), self._remote.request("DELETE", self._headers()):
                    pass


def _disowns(status: int, body: bytes) -> bool:
    """Many servers answer 400 for a session that they do not know."""
    return status == 404 or (status == 400 and b"session" in body.lower())


def _resumed(events: Events) -> Events:
    fresh = Events()
    fresh.last_id, fresh.retry = events.last_id, events.retry
    return fresh


class Sse(HttpWire):
    HINT = "If it speaks Streamable HTTP, set spec.transport to http."

    async def open(self, sink: Sink) -> None:
        await super().open(sink)
        self._endpoint: asyncio.Future[URL] = asyncio.get_running_loop().create_future()
        self._reader = spawn(self._follow())

    async def _follow(self) -> None:
        remote, events = self._remote, Events()
        try:
            async with remote.request("GET", {"accept": EVENTS}) as response:
                if not response.ok or response.content_type != EVENTS:
                    raise self._refusal(response, self.HINT)
                async for chunk in response.content.iter_any():
                    for kind, data in events.feed(chunk):
                        if kind == b"message":
                            self._sink.received(data)
                        elif kind == b"endpoint" and not self._endpoint.done():
                            self._endpoint.set_result(remote.within(data.decode(), remote.url))
            raise Down("Unreachable", f"{remote.place} ended its event stream.", LOST)
        except RpcError as error:
            self._sink.ended(error if isinstance(error, Down) else Down("Unreachable", error.message))

    async def post(self, data: bytes, request_id: int | None, headers: dict[str, str]) -> None:
        url = await asyncio.shield(self._endpoint)
        async with self._remote.request("POST", headers, data, url) as response:
            body = await read_all(response)
            if self.version:
                await self._check_session(response.status, body, {}, url)
            if not response.ok:
                raise self._refusal(response, self.HINT)


class HttpServer(Upstream):
    processes = False
    silence = "Check spec.transport and the path."

    def __init__(self, config: Http, host: Host) -> None:
        self._remote = Remote(config, host)
        self._kind = Sse if config.sse else Streamable
        self.modern_first, self.legacy_only = not config.sse, config.sse
        self.beside = self._remote.url.host in ("127.0.0.1", "localhost", "::1")

    def wire(self) -> Wire:
        return self._kind(self._remote)

    async def close(self) -> None:
        await self._remote.close()
