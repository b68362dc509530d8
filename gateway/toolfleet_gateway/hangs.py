"""Tells a hung server from a busy one."""

import asyncio
import time
from collections.abc import Collection, Coroutine
from typing import Any, TypeVar

from toolfleet_gateway.link import Link
from toolfleet_gateway.wire import Down, spawn
from toolfleet_runtime.mcp import LOST

T = TypeVar("T")
HUNG_AFTER = 10.0  # seconds of silence; six times that on a new link


async def unless_hung(request: Coroutine[Any, Any, T], link: Link, neighbours: Collection[Link], new: bool) -> T:
    """Ends the link if the server stays silent, but not while an earlier call on a neighbour may be the reason."""
    asked = excused = time.monotonic()
    probe, patience = spawn(request), HUNG_AFTER * (6 if new else 1)
    while not (await asyncio.wait([probe], timeout=HUNG_AFTER / 10))[0]:
        if (answered := max((other.answered for other in neighbours), default=0)) > asked:
            asked = excused = answered  # it is working through a queue
        waiting = (pending for other in neighbours for pending in other.pending.values())
        if any(pending.call and pending.started < asked + HUNG_AFTER / 10 for pending in waiting):
            excused = time.monotonic()
        if time.monotonic() > excused + patience:
            link.ended(Down("ServerHung", f"The server answered nothing for {patience:g} s.", LOST))
    return probe.result()
