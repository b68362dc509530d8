"""Keeps the pool healthy, follows the server's catalog, and says how things stand."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

import msgspec
from msgspec import Raw

from toolfleet_api.config import Catalog, GatewayConfig, Json, Problem, Report, digest, encode
from toolfleet_gateway import listings, metrics
from toolfleet_gateway.listings import KINDS, TOOLS, Kind, Listing
from toolfleet_gateway.messages import Message
from toolfleet_gateway.pool import SHARED, SPARE, Key, Pool
from toolfleet_gateway.sessions import Session
from toolfleet_gateway.watchers import Watchers
from toolfleet_gateway.wire import Down, Stale, spawn
from toolfleet_gateway.worker import Worker
from toolfleet_runtime.mcp import UNAVAILABLE, RpcError

log = logging.getLogger(__name__)
CHECK_EVERY = 10.0
STARTING = 20.0  # seconds in which a silent server is taken to be starting
SPARE_AFTER = 1.0  # seconds; a new process would slow the call that has just taken the spare
EXPIRE_AFTER = 3600.0  # seconds of idleness
LIST_TIMEOUT = 10.0


class Supervisor:
    def __init__(self, config: GatewayConfig, watchers: Watchers, tell: Callable[[Report], None]) -> None:
        self.pool = Pool(config, self)
        self.about: Json = {}
        self.report = Report()
        self._watchers, self._tell = watchers, tell
        self._lists: dict[Kind, Listing] = {}
        self._checks: dict[Worker, asyncio.Task[None]] = {}
        self._wake, self._settled = asyncio.Event(), asyncio.Event()
        self._spare_at = 0.0

    async def wait(self) -> None:
        """Until the server has been met."""
        await self._settled.wait()
        if not self.about:
            raise RpcError(
                UNAVAILABLE, self.report.problem.message if self.report.problem else "The server is starting."
            )

    def catalog(self) -> Catalog | None:
        """Item by item, since a large catalog as objects would double the gateway's memory."""
        if TOOLS not in self._lists:
            return None
        tools, resources, templates, prompts = (
            [Raw(encode(msgspec.json.decode(item))) for item in self._lists[kind].items.values()]
            if kind in self._lists
            else []
            for kind in KINDS.values()
        )
        return Catalog(tools=tools, resources=resources, resource_templates=templates, prompts=prompts)  # type: ignore[arg-type]

    async def run(self) -> None:
        rounds = spawn(self._make_rounds())
        try:
            await self._follow()
        finally:
            for task in (rounds, *self._checks.values()):
                task.cancel()

    async def retire(self, patience: float = 0) -> None:
        self._tell = lambda _: None
        self._settled.set()
        await self.pool.close(patience)

    async def _follow(self) -> None:
        began, delay = time.monotonic(), 0.0
        while True:
            await asyncio.sleep(max(self._spare_at - time.monotonic(), 0))
            self._wake.clear()
            timer = asyncio.get_running_loop().call_later(STARTING, self._report_silence)
            try:
                await self._discover()
            except RpcError as error:
                problem = (
                    error.problem
                    if isinstance(error, Down)
                    else Problem(
                        reason="BadCatalog", message=f"The server answered tools/list with error {error.code}."
                    )
                )
                if (
                    problem.reason == "Unreachable"
                    and self.pool.upstream.beside
                    and not self.about
                    and time.monotonic() < began + STARTING
                ):
                    await asyncio.sleep(0.02)
                    continue
                # One failure of a server that was well is not news yet, and nor is a spare that will not start.
                if (delay or not self.report.ready) and not (self.pool.upstream.processes and self._others()):
                    self._say(ready=False, problem=problem)
                delay = min(max(2 * delay, 0.25), CHECK_EVERY)
                await asyncio.sleep(0 if isinstance(error, Stale) and delay < 1 else delay)
                continue
            finally:
                timer.cancel()
            delay = 0
            self._revive()
            await asyncio.sleep(0.1)  # however often the server announces a change, or exits
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), CHECK_EVERY)

    def _others(self) -> list[Worker]:
        return [worker for key, worker in self.pool.workers.items() if key != self.pool.reference]

    def _report_silence(self) -> None:
        if not self.report.ready and not self.report.problem:
            message = f"The server has not answered in MCP for {STARTING:g} s. {self.pool.upstream.silence}"
            self._say(problem=Problem(reason="WrongTransport", message=message))

    async def _discover(self) -> None:
        pool, lists = self.pool, dict(self._lists)
        if pool.reference in pool.workers or pool.size() < pool.limit:
            worker = await pool.obtain(pool.reference)
            await worker.check()
            tools = worker.tools or await worker.list_tools()
            if pool.workers.get(pool.reference) is not worker:
                return  # a caller has taken it meanwhile
            lists[TOOLS] = tools
            for kind in list(KINDS.values())[1:]:
                with contextlib.suppress(RpcError):  # the tools are of use without the other lists
                    if worker.link.offers(kind.section):
                        listing = await listings.read(worker.link, kind, LIST_TIMEOUT)
                        if pool.workers.get(pool.reference) is worker:
                            lists[kind] = listing
            self.about = worker.link.about
        elif seen := next((w.tools for key, w in pool.workers.items() if key.modern is None and w.tools), None):
            lists[TOOLS] = seen  # no room for a spare; a caller's resources and prompts may be private
        elif not self.about:
            raise Stale
        if changed := {kind.section for kind in lists if lists[kind] is not self._lists.get(kind)}:
            known, self._lists = bool(self._lists), lists
            self._say(ready=True, problem=None, catalog=digest(self.catalog()))
            self._watchers.lists_changed(changed if known else ())
        self._say(ready=True, problem=None)

    async def _make_rounds(self) -> None:
        while True:
            await asyncio.sleep(CHECK_EVERY)
            for key, worker in list(self.pool.workers.items()):
                idle = not (worker.link.calls() or worker.uris) and time.monotonic() > worker.link.used + EXPIRE_AFTER
                if idle and key != self.pool.reference:
                    worker.link.close()
                else:
                    self._resubscribe(key, worker)
                    if self.pool.upstream.processes and key != self.pool.reference:
                        self.suspect(worker)

    def suspect(self, worker: Worker) -> None:
        """Finds out whether it still answers."""
        if worker not in self._checks:
            self._checks[worker] = spawn(worker.check())
            self._checks[worker].add_done_callback(lambda _: self._checks.pop(worker))

    def _revive(self) -> None:
        for watcher in self._watchers.all:
            if watcher.uris and self.pool.key(watcher.client) not in self.pool.workers:
                spawn(self.pool.worker(watcher.client))

    def _resubscribe(self, key: Key, worker: Worker) -> None:
        spawn(self.subscribe(key, worker))

    async def subscribe(self, key: Key, worker: Worker) -> None:
        await worker.subscribe(
            frozenset(
                uri
                for watcher in self._watchers.all
                if watcher.uris and self.pool.key(watcher.client) == key
                for uri in watcher.uris
            )
        )

    def started(self, key: Key, worker: Worker) -> None:
        self._resubscribe(key, worker)
        if key not in (SPARE, SHARED) and SPARE not in self.pool.workers:
            self._spare_at = self._spare_at if self._spare_at > time.monotonic() else time.monotonic() + SPARE_AFTER
            self._wake.set()

    def heard(self, key: Key, message: Message) -> None:
        if (message.method or "").endswith("/list_changed"):
            self._wake.set()
        for watcher in self._watchers.all:
            if self.pool.key(watcher.client) == key:
                watcher.tell(message.method or "", message.params)

    def gone(self, key: Key, why: Down | None) -> None:
        self._wake.set()
        if why:
            log.log(
                logging.DEBUG if self.pool.upstream.beside and not self.about else logging.WARNING, "%s", why.message
            )
            if why.failure:
                metrics.CRASHES.inc()
                self._say(failure=why.failure)
        elif isinstance(key.owner, Session):
            key.owner.end()  # its state is gone, and its client should know

    def _say(self, **changes: object) -> None:
        before, self.report = self.report, msgspec.structs.replace(self.report, **changes)
        if self.report.problem and self.report.problem != before.problem:
            log.error("Not ready: %s", self.report.problem.message)
        if self.report.ready or self.report.problem:
            self._settled.set()
        self._tell(self.report)
