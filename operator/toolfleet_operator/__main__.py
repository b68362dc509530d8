"""The operator's process: wait for the lease, then watch, reconcile and stand in for sleeping servers."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable
from dataclasses import replace

import prometheus_client
import uvloop
from kubernetes.aio.client import ApiClient, Configuration
from kubernetes.aio.config import load_incluster_config

from toolfleet_api import names
from toolfleet_operator import facts, metrics, settings, watches
from toolfleet_operator.activator import Activator
from toolfleet_operator.build.network_policy import ACTIVATOR_PORT
from toolfleet_operator.context import Context
from toolfleet_operator.kube import Kube
from toolfleet_operator.lease import PASSING_FAULTS, Lease
from toolfleet_operator.reconcile import reconcile
from toolfleet_operator.site import ClusterSite
from toolfleet_runtime import logs
from toolfleet_runtime.asgi import Receive, Scope, Send, respond
from toolfleet_runtime.listener import Listener, bind

log = logging.getLogger("toolfleet_operator")
FACTS_PERIOD = 5
AUDIT_PERIOD = 60


class Operator:
    def __init__(self, kube: Kube) -> None:
        self.kube = kube
        self.settings, self.surroundings = settings.load()
        self.alive = True
        self.activator: Activator | None = None  # while leading
        self.stop = asyncio.Event()

    def catch_signal(self) -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.stop.set)

    async def run(self) -> None:
        self.catch_signal()
        await self.kube.request("GET", "/version")  # without the API, fail now rather than seem to stand by
        lease = Lease(self.kube, self.settings.namespace, self.surroundings.pod_name)
        health = asyncio.create_task(Listener(self.health).serve(bind("", names.METRICS_PORT)))
        leading, stopping = asyncio.create_task(self.lead(lease)), asyncio.create_task(self.stop.wait())
        done, _ = await asyncio.wait((health, leading, stopping), return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
        if self.activator:
            await self.activator.drain()
        leading.cancel()
        await asyncio.wait((leading,), timeout=3)
        await lease.release()

    async def lead(self, lease: Lease) -> None:
        await lease.acquire()
        log.info("Leading.")
        metrics.LEADER.set(1)
        async with asyncio.TaskGroup() as group:
            group.create_task(lease.hold())
            site = ClusterSite(self.settings, self.surroundings, await facts.gather(self.kube, self.settings))
            ctx = Context(self.kube, site)
            ctx.policy_ignored, _ = await asyncio.gather(
                facts.policy_ignored(site.facts.proxy_address),
                watches.fill(self.kube, ctx.cache, self.settings.namespaces),
            )
            activator = self.activator = Activator(ctx)
            listener = Listener(activator.handle, activator.tls() if self.settings.tls else None)
            group.create_task(listener.serve(bind("", ACTIVATOR_PORT)))
            group.create_task(ctx.queue.run(lambda key: reconcile(ctx, key)))
            group.create_task(every(FACTS_PERIOD, lambda: self.refresh(ctx)))
            group.create_task(every(AUDIT_PERIOD, lambda: self.audit(ctx)))
            await watches.watch(self.kube, ctx.cache, self.settings.namespaces, self.catch_signal)
            raise RuntimeError("The watches have ended.")

    async def refresh(self, ctx: Context) -> None:
        found = await facts.gather(self.kube, self.settings)
        ignored = await facts.policy_ignored(found.proxy_address)
        metrics.UNENFORCED.set(ignored)
        if (found, ignored) != (ctx.site.facts, ctx.policy_ignored):
            ctx.site, ctx.policy_ignored = replace(ctx.site, facts=found), ignored
            ctx.wake_all()

    async def audit(self, ctx: Context) -> None:
        if dead := await watches.audit(self.kube, ctx.cache, self.settings.namespaces):
            log.error("The watch of %s is dead; failing the liveness check.", ", ".join(kind.plural for kind in dead))
            self.alive = False

    async def health(self, scope: Scope, _: Receive, send: Send) -> None:
        body = prometheus_client.generate_latest() if scope["path"] == "/metrics" else b""
        await respond(send, 200 if self.alive or body else 500, body, kind=b"text/plain; version=0.0.4")


async def every(period: float, job: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(period)
        try:
            await job()
        except PASSING_FAULTS as error:
            log.warning("Will try again: %r", error)


async def main() -> None:
    configuration = Configuration()
    load_incluster_config(client_configuration=configuration)
    # Python 3.13 would refuse the CA of many a cluster for a missing extension, which no Go client asks for.
    configuration.disable_strict_ssl_verification = True
    configuration.client_session_kwargs = {"trust_env": False}  # or each request looks for .netrc, in a thread
    async with ApiClient(configuration) as client:
        await Operator(Kube(client)).run()


logs.configure()
uvloop.run(main())
