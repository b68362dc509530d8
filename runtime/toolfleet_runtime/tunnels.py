"""TCP connections through the egress proxy, by HTTP CONNECT."""

import asyncio
import contextlib
import socket

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
ENTRY_HEADER = "Toolfleet-Egress-Entry"  # on a refusal: the `sandbox.egress` entry that would admit the connection
_ATTEMPTS = 20  # a new pod's network rules can take seconds to apply
_open: set[object] = set()  # the loop holds tasks weakly, and would let a half-closed tunnel be collected


class TunnelRefused(OSError):
    def __init__(self, reason: str, entry: str | None) -> None:
        super().__init__(reason)
        self.entry = entry


async def read_head(reader: asyncio.StreamReader) -> tuple[str, dict[str, str]]:
    """The first line of an HTTP message, and its headers by lower-case name."""
    try:
        async with asyncio.timeout(30):
            head = await reader.readuntil(b"\r\n\r\n")
    except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        raise ConnectionError("the peer sent no HTTP header") from None
    first, *lines = head[:-4].decode("latin-1").split("\r\n")
    return first, {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}


async def connect(proxy: str, target: str, authorization: str | None) -> Streams:
    """Opens `target`, which is HOST:PORT, through `proxy`."""
    reader, writer = await _reach(proxy)
    credentials = f"Proxy-Authorization: {authorization}\r\n" if authorization else ""
    writer.write(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{credentials}\r\n".encode())
    try:
        status, headers = await read_head(reader)
        if status.split()[1:2] != ["200"]:
            raise TunnelRefused(status.partition(" ")[2], headers.get(ENTRY_HEADER.lower()))
    except BaseException:
        writer.close()
        raise
    return reader, writer


async def _reach(proxy: str) -> Streams:
    address, _, port = proxy.rpartition(":")
    for attempt in range(_ATTEMPTS):
        with contextlib.suppress(OSError):
            async with asyncio.timeout(0.25 + attempt / 20):
                return await asyncio.open_connection(address.strip("[]"), int(port))
        await asyncio.sleep(0.05)
    raise ConnectionError(f"the egress proxy at {proxy} does not answer")


async def splice(one: Streams, other: Streams) -> None:
    """Copies both ways until both have ended, or one breaks."""

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)
            await writer.drain()
        writer.write_eof()

    _open.add(task := asyncio.current_task())
    try:
        async with asyncio.TaskGroup() as group:
            for (reader, own), (_, writer) in ((one, other), (other, one)):
                own.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                group.create_task(copy(reader, writer))
    except* (OSError, RuntimeError):  # uvloop raises the latter on a closed transport
        pass
    finally:
        _open.discard(task)
        one[1].close()
        other[1].close()
