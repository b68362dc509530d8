"""The life of a gateway or agent process: listen, follow the config directory, drain on SIGTERM."""

import asyncio
import logging
import signal
import ssl
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import uvloop

from toolfleet_api.config import CONFIG_FILE, TLS_FILE, digest, unpack
from toolfleet_runtime import logs
from toolfleet_runtime.admin import Admin
from toolfleet_runtime.listener import Listener, bind
from toolfleet_runtime.name_server import NameServer
from toolfleet_runtime.service import C, Service

log = logging.getLogger(__name__)
POLL = 0.1  # seconds; a stat costs less than an inotify instance, of which a node has only 128


def main(service: Callable[[C], Service[C]], kind: type[C]) -> None:
    """`python -m PACKAGE DIRECTORY`"""
    directory = Path(sys.argv[1])
    packed = (directory / CONFIG_FILE).read_bytes()
    host(service, unpack(packed, kind), directory, digest(packed))


def host(service: Callable[[C], Service[C]], config: C, directory: Path | None = None, loaded: str = "") -> None:
    async def start() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await serve(Admin(service(config), loaded), directory, stop)

    logs.configure()
    uvloop.run(start())


async def serve(admin: Admin, directory: Path | None, stop: asyncio.Event) -> None:
    service = admin.service
    where, tls = service.config.host, None
    if directory and where.tls_name:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(directory / TLS_FILE)
    calls, health = Listener(admin.route, tls, where.lame_duck), Listener(admin.health)
    sockets = bind(where.address, where.port)
    work: list[Coroutine[Any, Any, None]] = [_follow(admin, directory, tls)] if directory else []
    if where.metrics_port:
        # It stays open to the end: the server's container waits for it to close.
        work.append(health.serve(bind(where.address, where.metrics_port)))
    if where.egress:
        work.append(NameServer(lambda: service.config.host.egress, admin.block).serve())
    async with asyncio.TaskGroup() as group:
        background = [group.create_task(job) for job in (*work, service.run())]
        serving = group.create_task(calls.serve(sockets))
        await stop.wait()
        calls.should_exit = admin.stopping = True
        service.notify()
        await asyncio.sleep(where.lame_duck)
        service.drain()
        await serving
        for task in background:
            task.cancel()


async def _follow(admin: Admin, directory: Path, tls: ssl.SSLContext | None) -> None:
    service, path, seen = admin.service, directory / CONFIG_FILE, None
    while True:
        await asyncio.sleep(POLL)
        try:
            stat = path.stat()
            if seen == (seen := (stat.st_ino, stat.st_mtime_ns)):
                continue
            packed = path.read_bytes()
            if tls:
                tls.load_cert_chain(directory / TLS_FILE)
            if digest(packed) != admin.config_digest:
                service.reconfigure(unpack(packed, type(service.config)))
                admin.config_digest, admin.blocked = digest(packed), ()
                service.notify()
        except (OSError, ValueError, EOFError) as error:
            log.error("Keeping the old config, since the new one cannot be read: %s", error)
