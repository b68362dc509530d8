"""`python -m toolfleet_egress CONFIG_FILE` runs the proxy."""

import asyncio
import os
import signal
import sys
from pathlib import Path

import msgspec
import uvloop

from toolfleet_api.config import ProxyConfig
from toolfleet_api.egress import CANARY_PORT, PROXY_PORT
from toolfleet_egress.proxy import Proxy
from toolfleet_runtime import logs

LAME_DUCK = 5


async def main(path: Path) -> None:
    proxy = Proxy(
        lambda: msgspec.json.decode(path.read_bytes(), type=ProxyConfig), os.environ.get("TOOLFLEET_PARENT_PROXY")
    )
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    server = await asyncio.start_server(proxy.handle, port=PROXY_PORT, backlog=1024)
    await asyncio.start_server(lambda _, writer: writer.close(), port=CANARY_PORT)
    await stop.wait()
    await asyncio.sleep(LAME_DUCK)
    server.close()
    # Open tunnels go on until they end, or until the pod's grace period does.
    while len(asyncio.all_tasks()) > 1:
        await asyncio.sleep(0.2)


logs.configure()
uvloop.run(main(Path(sys.argv[1])))
