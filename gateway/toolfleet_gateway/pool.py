"""Which process, or which session with an HTTP server, serves a client. They are bounded, and one is kept spare."""

import asyncio
import contextlib
import functools
import logging
import time
from collections.abc import Collection
from contextvars import Context
from typing import NamedTuple, Protocol

import msgspec

from toolfleet_api.config import GatewayConfig, Launched, Stdio, encode
from toolfleet_gateway import metrics
from toolfleet_gateway.calls import Client
from toolfleet_gateway.eras import Eras, WrongEra
from toolfleet_gateway.hangs import unless_hung
from toolfleet_gateway.launched import Launcher
from toolfleet_gateway.link import Link
from toolfleet_gateway.messages import Message
from toolfleet_gateway.processes import Children
from toolfleet_gateway.wire import Down, Stale, Upstream, spawn
from toolfleet_gateway.worker import Worker
from toolfleet_runtime import mcp
from toolfleet_runtime.mcp import RpcError

log = logging.getLogger(__name__)
MAX_HTTP_SESSIONS = 1024
QUEUE_TIMEOUT = 10.0  # seconds that a call waits for a process
COOL_OFF = 1.0  # seconds without another start, after one has failed
IDLE = {False: 1.0, True: 30.0}  # seconds before a caller's process, and a session's, may make way for another


class Key(NamedTuple):
    owner: object  # None if shared
    modern: bool | None = None  # None: the era in which the server was first met
    capabilities: bytes = b""


SPARE, SHARED = Key("spare"), Key(None)
_plain_key = functools.lru_cache(maxsize=256)(Key)


class Events(Protocol):
    def heard(self, key: Key, message: Message) -> None: ...

    def started(self, key: Key, worker: Worker) -> None: ...

    def gone(self, key: Key, why: Down | None) -> None: ...


def upstream_of(config: GatewayConfig) -> Upstream:
    if isinstance(config.upstream, Stdio):
        return Children(config.upstream)
    if isinstance(config.upstream, Launched):
        return Launcher(config.upstream.directory)
    from toolfleet_gateway.http_wires import HttpServer  # only now, for the memory that aiohttp takes

    return HttpServer(config.upstream, config.host)


class Pool:
    def __init__(self, config: GatewayConfig, events: Events) -> None:
        self.config, self.upstream = config, upstream_of(config)
        self.workers: dict[Key, Worker] = {}
        self.reference = SHARED if config.isolation == "shared" else SPARE  # whose lists are nobody's private state
        self._events = events
        self._keys: dict[Link, Key] = {}
        self._links: set[Link] = set()  # also those that are starting or stopping
        self._starting: dict[Key, asyncio.Task[Worker]] = {}
        self._eras = Eras(self.upstream)
        self._failed: tuple[float, Down] | None = None
        self._closed = False

    @property
    def limit(self) -> int:
        return self.config.max_processes if self.upstream.processes else MAX_HTTP_SESSIONS

    def size(self) -> int:
        return len(self._links)

    def key(self, client: Client) -> Key:
        if self.reference is SHARED:
            return SHARED
        owner = (self.config.isolation == "session" and client.session) or client.owner
        if not client.capabilities:
            return _plain_key(owner)
        if self._eras.nearest(client.modern):
            return Key(owner, None if self._eras.usual else True)
        return Key(owner, False, encode(client.capabilities))

    async def worker(self, client: Client) -> Worker:
        try:
            return self.workers.get(key := self.key(client)) or await self.obtain(key)
        except WrongEra:
            return await self.obtain(self.key(client))

    async def obtain(self, key: Key) -> Worker:
        if key.modern is None and key != SPARE and SPARE in self._starting and len(self._starting) == 1:
            await asyncio.wait([self._starting[SPARE]])
        if self._closed:
            raise Stale
        if key in self.workers:
            return self.workers[key]
        if key not in self._starting:
            if key.modern is None and (spare := self.workers.pop(SPARE, None)):
                return self._enlist(key, spare)
            if self._failed and key != self.reference and time.monotonic() < self._failed[0]:
                raise Down(self._failed[1].problem.reason, self._failed[1].message)
            self._starting[key] = spawn(self._start(key), Context())  # it outlives this call's trace
        await asyncio.wait([starting := self._starting[key]])
        if starting.cancelled():  # by `close`, so the call can go to the pool that takes over
            raise Stale
        return starting.result()

    def _enlist(self, key: Key, worker: Worker) -> Worker:
        self.workers[key], self._keys[worker.link] = worker, key
        worker.link.used = time.monotonic()
        self._events.started(key, worker)
        return worker

    async def _start(self, key: Key) -> Worker:
        try:
            await self._make_room()
            capabilities = msgspec.json.decode(key.capabilities or b"{}")
            link = Link(self.upstream.wire(), capabilities, key is SHARED, self._heard, self._gone)
            self._links.add(link)
            try:
                await link.wire.open(link)
                await self._greet(link, key.modern)
            except BaseException:
                link.close()
                raise
            self._failed = None
            return self._enlist(key, Worker(link))
        except WrongEra:
            raise
        except Down as down:
            self._failed = time.monotonic() + COOL_OFF, down
            self._events.gone(key, down)
            raise Down(down.problem.reason, down.message) from None
        finally:
            del self._starting[key]

    async def _greet(self, link: Link, era: bool | None) -> None:
        greeting = self._eras.greet(link, era)
        running = self._eras.usual is not None and not self.upstream.processes  # so silence is no slow start
        await (unless_hung(greeting, link, self._links, new=True) if running else greeting)

    async def _make_room(self) -> None:
        deadline = time.monotonic() + QUEUE_TIMEOUT
        while len(self._links) >= self.limit:
            stopping = sum(1 for link in self._links if link.closed)
            if stopping < len(self._starting) - self._opening() and (idle := self._idle()):
                log.info("Stopping the longest idle process to make room. Raise spec.maxProcesses to keep it.")
                metrics.EVICTIONS.inc()
                self.workers[idle].link.close()
            if time.monotonic() > deadline:
                raise RpcError(
                    mcp.BUSY,
                    f"All {self.limit} server processes are in use. Try again later, or raise spec.maxProcesses.",
                )
            await asyncio.sleep(0.01)

    def _opening(self) -> int:
        return sum(1 for link in self._links if not link.closed and link not in self._keys)

    def _idle(self) -> Key | None:
        if SPARE in self.workers:
            return SPARE
        now = time.monotonic()
        idle = {
            key: (bool(worker.uris), worker.link.used)
            for key, worker in self.workers.items()
            if not worker.link.calls() and now > worker.link.used + IDLE[not isinstance(key.owner, tuple)]
        }
        return min(idle, key=idle.__getitem__, default=None)

    def neighbours(self, worker: Worker) -> Collection[Link]:
        """The links that lead to the same process."""
        return [worker.link] if self.upstream.processes else self._links

    def _heard(self, link: Link, message: Message) -> None:
        if key := self._keys.get(link):
            if message.method == "notifications/tools/list_changed":
                self.workers[key].forget_tools()
            if message.method == "notifications/subscriptions/acknowledged":
                self.workers[key].acknowledged.set()
            else:
                self._events.heard(key, message)

    def _gone(self, link: Link, why: Down | None) -> None:
        assert link.closed
        link.closed.add_done_callback(lambda _: self._links.discard(link))
        if key := self._keys.pop(link, None):
            del self.workers[key]
            self._events.gone(key, why)

    def release(self, owner: object) -> None:
        for key in [key for key in self.workers if key.owner is owner]:
            self.workers[key].link.close()

    async def close(self, patience: float = 0) -> None:
        self._closed, starting = True, list(self._starting.values())
        for task in starting:
            task.cancel()
        with contextlib.suppress(ValueError):
            await asyncio.wait(starting)
        await asyncio.gather(*(link.close(patience=patience) for link in list(self._links)))
        await self.upstream.close()
