"""Keeps the pool healthy and its subscriptions in place, and says how things stand."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

import msgspec

from toolfleet_api.config import GatewayConfig, Problem, Report
from toolfleet_gateway import metrics
from toolfleet_gateway.discovery import Discovery
from toolfleet_gateway.messages import Message
from toolfleet_gateway.pool import SPARE, Key, Pool
from toolfleet_gateway.sessions import Session
from toolfleet_gateway.watchers import Watchers
from toolfleet_gateway.wire import Down, spawn
from toolfleet_gateway.worker import Worker
from toolfleet_runtime.mcp import BUSY, TIMED_OUT, UNAVAILABLE, RpcError

log = logging.getLogger(__name__)
CHECK_EVERY = 10.0  # seconds; three times that for a remote server, which may count requests
STARTING = 20.0  # seconds in which a silent server is taken to be starting
SPARE_AFTER = 1.0  # seconds; a new process would slow the call that has just taken the spare
EXPIRE_AFTER = 3600.0  # seconds of idleness


class Supervisor:
    def __init__(self, config: GatewayConfig, watchers: Watchers, tell: Callable[[Report], None]) -> None:
        self.pool = Pool(config, self)
        self.discovery = Discovery(self.pool)
        self._report = Report()
        self._watchers, self._tell = watchers, tell
        self._checks: dict[Worker, asyncio.Task[object]] = {}
        self._wake, self._settled = asyncio.Event(), asyncio.Event()
        self._began, self._spare_at, self._failures = time.monotonic(), 0.0, 0

    async def wait(self) -> None:
        """Until the server has been met."""
        await self._settled.wait()
        if not self.discovery.about:
            problem = self._report.problem
            raise RpcError(UNAVAILABLE, problem.message if problem else "The server is starting.")

    async def run(self) -> None:
        rounds = spawn(self._make_rounds())
        try:
            while True:
                await self._discover()
        finally:
            for task in (rounds, *self._checks.values()):
                task.cancel()

    async def retire(self, patience: float = 0) -> None:
        self._tell = lambda _: None
        self._settled.set()
        await self.pool.close(patience)

    async def _discover(self) -> None:
        await asyncio.sleep(max(self._spare_at - time.monotonic(), 0))
        self._wake.clear()
        timer = asyncio.get_running_loop().call_later(STARTING, self._report_silence)
        try:
            changed = await self.discovery.refresh()
        except RpcError as error:
            timer.cancel()
            await asyncio.sleep(self._failed(error))
            return
        timer.cancel()
        self._failures = 0
        self._say(ready=True, problem=None, catalog=self.discovery.digest)
        self._watchers.lists_changed(changed)
        self._revive()
        await asyncio.sleep(0.1)  # however often the server announces a change, or exits
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CHECK_EVERY * (1 if self.pool.upstream.beside else 3)):
                await self._wake.wait()

    def _failed(self, error: RpcError) -> float:
        """Reports what is worth reporting, and gives the seconds until the next attempt."""
        listing = Problem(reason="BadCatalog", message=f"tools/list failed with error {error.code}.")
        problem, upstream = error.problem if isinstance(error, Down) else listing, self.pool.upstream
        absent = upstream.beside and problem.reason == "Unreachable"
        if absent and not self.discovery.about and time.monotonic() < self._began + STARTING:
            return 0.02
        self._failures += 1
        once = self._failures == 1 and (upstream.processes or problem.reason != "ServerHung")
        only_the_spare = upstream.processes and any(key != self.pool.reference for key in self.pool.workers)
        if not (self._report.ready and (once or error.code in (BUSY, TIMED_OUT))) and not only_the_spare:
            self._say(ready=False, problem=problem)
        return 0.25 if absent else min(0.125 * 2.0 ** min(self._failures, 10), CHECK_EVERY)

    def _report_silence(self) -> None:
        if not self._report.ready and not self._report.problem:
            message = f"The server has not answered in MCP for {STARTING:g} s. {self.pool.upstream.silence}"
            self._say(problem=Problem(reason="WrongTransport", message=message))

    async def _make_rounds(self) -> None:
        while True:
            await asyncio.sleep(CHECK_EVERY)
            self._watchers.forget_absent()
            for key, worker in list(self.pool.workers.items()):
                spawn(self.subscribe(key, worker))
                if key == self.pool.reference:
                    continue
                if not (worker.link.calls() or worker.uris) and time.monotonic() > worker.link.used + EXPIRE_AFTER:
                    worker.link.close()
                elif self.pool.upstream.processes:
                    self.suspect(worker)

    def suspect(self, worker: Worker) -> None:
        """Finds out whether it still answers."""
        if worker not in self._checks:
            self._checks[worker] = spawn(worker.check(self.pool.neighbours(worker)))
            self._checks[worker].add_done_callback(lambda _: self._checks.pop(worker))

    def _revive(self) -> None:
        """Starts again the processes that clients have subscribed to."""
        pool = self.pool
        orphans = {pool.key(watcher.client): watcher.client for watcher in self._watchers.all if watcher.uris}
        room = pool.limit - pool.size() + (SPARE in pool.workers)
        for key in list(orphans.keys() - pool.workers.keys())[: max(room, 0)]:
            spawn(pool.worker(orphans[key]))

    async def subscribe(self, key: Key, worker: Worker) -> None:
        watchers = [watcher for watcher in self._watchers.all if watcher.uris and self.pool.key(watcher.client) == key]
        await worker.subscribe(frozenset(uri for watcher in watchers for uri in watcher.uris))

    def started(self, key: Key, worker: Worker) -> None:
        spawn(self.subscribe(key, worker))
        if self.pool.reference not in self.pool.workers:
            if self._spare_at < time.monotonic():
                self._spare_at = time.monotonic() + SPARE_AFTER
            self._wake.set()

    def heard(self, key: Key, message: Message) -> None:
        if (message.method or "").endswith("/list_changed"):
            self._wake.set()
        for watcher in self._watchers.all:
            if self.pool.key(watcher.client) == key:
                watcher.tell(message.method or "", message.params)

    def gone(self, key: Key, why: Down | None) -> None:
        self._wake.set()
        if why and self._report.ready:
            log.warning("%s", why.message)
        if why and why.failure:
            metrics.CRASHES.inc()
            self._say(failure=why.failure)
        if not why and isinstance(key.owner, Session) and not key.owner.calls:
            key.owner.end()  # its state is gone, and its client should know

    def _say(self, **changes: object) -> None:
        before, self._report = self._report, msgspec.structs.replace(self._report, **changes)
        if self._report.problem and self._report.problem != before.problem:
            log.error("Not ready: %s", self._report.problem.message)
        if self._report.ready or self._report.problem:
            self._settled.set()
        self._tell(self._report)
