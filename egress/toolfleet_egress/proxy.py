"""The egress proxy: connects the bearer of a ticket to the hosts that the ticket lists."""

import asyncio
import base64
import logging
import socket
from collections.abc import Callable
from urllib.parse import unquote, urlsplit

import jwt
import msgspec

from toolfleet_api import egress
from toolfleet_api.config import ProxyConfig, Ticket
from toolfleet_api.text import one_line
from toolfleet_runtime import tokens, tunnels
from toolfleet_runtime.tunnels import Streams, TunnelRefused

log = logging.getLogger(__name__)


def admits(ticket: Ticket, name: str, port: int, address: str, config: ProxyConfig) -> bool:
    """Whether a listed name may lead to this address."""
    if egress.within(address, egress.NODE_LOCAL):
        return False
    listed = [cidr for cidr, only in ticket.networks if only in (None, port)]
    if f"{name}:{port}" in ticket.trusted or egress.within(address, listed):
        return True
    public = not egress.within(address, egress.NOT_PUBLIC)
    return (public or egress.within(address, config.private_networks)) and not egress.within(
        address, config.cluster_networks
    )


def read_ticket(authorization: str, config: ProxyConfig) -> Ticket:
    for key in config.public_keys:
        try:
            claims = jwt.decode(authorization.removeprefix("Bearer "), tokens.public_key(key), [tokens.ALGORITHM])
        except jwt.PyJWTError:
            continue
        return msgspec.convert(claims, Ticket)
    raise TunnelRefused("407 No valid ticket", None)


class Proxy:
    def __init__(self, config: Callable[[], ProxyConfig], parent: str | None = None) -> None:
        self._config, self._parent = config, urlsplit(parent) if parent else None

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        who = target = ""
        try:
            request, headers = await tunnels.read_head(reader)
            method, target, _ = request.split(" ")
            config = self._config()
            ticket = read_ticket(headers.get("proxy-authorization", ""), config)
            who = ticket.sub
            if method != "CONNECT":
                raise TunnelRefused("405 Only CONNECT is served", None)
            async with asyncio.timeout(20):
                outside = await self._open(ticket, target, config)
        except (OSError, ValueError) as error:
            refusal = error if isinstance(error, TunnelRefused) else TunnelRefused(f"502 {error!r}", None)
            if who:
                log.warning("Did not connect %s to %s: %s", who, target, refusal)
            entry = f"{tunnels.ENTRY_HEADER}: {one_line(refusal.entry)}\r\n" if refusal.entry else ""
            writer.write(f"HTTP/1.1 {one_line(str(refusal))}\r\n{entry}\r\n".encode())
            writer.close()
        else:
            log.info("Connected %s to %s.", who, target)
            writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            await tunnels.splice((reader, writer), outside)

    async def _open(self, ticket: Ticket, target: str, config: ProxyConfig) -> Streams:
        parts = urlsplit(f"//{target}")
        name, port = parts.hostname or "", parts.port or 443
        if port not in egress.listed_ports(name, (*ticket.hosts, *ticket.trusted)):
            raise TunnelRefused("403 The host is not listed", target)
        found = await asyncio.get_running_loop().getaddrinfo(name, port, type=socket.SOCK_STREAM)
        addresses = [str(info[4][0]) for info in found]
        # Dial the address that was checked: a second lookup could give another.
        allowed = [address for address in addresses if admits(ticket, name, port, address, config)]
        if not allowed:
            entry = None if egress.within(addresses[0], egress.NODE_LOCAL) else egress.join(addresses[0], port)
            raise TunnelRefused(f"403 The host's address, {addresses[0]}, is not public", entry)
        for address in allowed[:-1]:
            try:
                async with asyncio.timeout(4):
                    return await self._dial(name, address, port)
            except OSError:
                continue
        return await self._dial(name, allowed[-1], port)

    async def _dial(self, name: str, address: str, port: int) -> Streams:
        parent = self._parent
        if parent is None or egress.within(address, egress.NOT_PUBLIC):
            return await asyncio.open_connection(address, port)
        login = base64.b64encode(unquote(f"{parent.username}:{parent.password}").encode()).decode()
        where = egress.join(parent.hostname or "", parent.port or 80)
        return await tunnels.connect(where, f"{name}:{port}", f"Basic {login}" if parent.username else None)
