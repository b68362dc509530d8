"""The pod's only name server, which is what makes egress by host name work for any client.

A listed host resolves to a loopback address of its own, where a listener tunnels to the egress proxy. Listed
Services and networks resolve as usual. Any other name does not exist, and is reported.
"""

import asyncio
import functools
import itertools
import logging
import re
import socket
from collections.abc import Callable
from ipaddress import IPv4Address
from typing import TYPE_CHECKING, Any

from toolfleet_api import egress
from toolfleet_api.config import Egress
from toolfleet_runtime import tunnels

if TYPE_CHECKING:
    import dns.message

log = logging.getLogger(__name__)
MAX_NAMES = 512  # under wildcards; past it the name that was looked up longest ago loses its address
MAX_LOOKUPS = 256
_FIRST_ALIAS = IPv4Address("127.77.0.1")


def service_name(name: str, ways: Egress) -> str | None:
    """The full name, if `name` is one of the spellings that a pod's search path allows for a listed Service."""
    short = name.removesuffix(f".{ways.cluster_domain}").removesuffix(".svc")
    for spelling in (short, f"{short}.{ways.namespace}"):
        if ".".join(spelling.split(".")[-2:]) in ways.services:
            return f"{spelling}.svc.{ways.cluster_domain}"
    return None


def entry_for(name: str, ways: Egress) -> str | None:
    service = egress.service_named(name, ways.namespace, ways.cluster_domain)
    entry = f"service:{service.namespace}/{service.name}" if service else name
    if service == egress.KUBERNETES:
        return "kubernetes"
    return entry if re.fullmatch(egress.PATTERN, entry) and not name.endswith(".arpa") else None


def reachable(address: str, ways: Egress) -> bool:
    return egress.within(address, ways.networks) or (ways.internet and not egress.within(address, egress.NOT_PUBLIC))


class NameServer(asyncio.DatagramProtocol):
    def __init__(self, ways: Callable[[], Any], on_block: Callable[[str], None], port: int = 53) -> None:
        self._ways: Callable[[], Egress] = ways
        self._on_block, self._port = on_block, port
        self._aliases: dict[str, tuple[str, dict[int, asyncio.Server]]] = {}
        self._numbers = itertools.count()
        self._lookups: set[asyncio.Task[None]] = set()
        self._listening = asyncio.Lock()

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        self._transport, _ = await loop.create_datagram_endpoint(lambda: self, ("127.0.0.1", self._port))
        try:
            await loop.create_future()
        finally:
            self._transport.close()
            for name in list(self._aliases):
                self._forget(name)

    def datagram_received(self, data: bytes, addr: tuple[str, int]) -> None:
        if len(self._lookups) < MAX_LOOKUPS:
            task = asyncio.create_task(self._reply(data, addr))
            self._lookups.add(task)
            task.add_done_callback(self._lookups.discard)

    async def _reply(self, data: bytes, client: tuple[str, int]) -> None:
        import dns.exception  # most servers never look a name up
        import dns.message
        import dns.rcode

        try:
            query = dns.message.from_wire(data)
            response = dns.message.make_response(query, recursion_available=True)
            try:
                response.set_rcode(dns.rcode.NOERROR if await self._answer(response) else dns.rcode.NXDOMAIN)
            except OSError as error:
                log.warning("A lookup failed: %r", error)
                response.set_rcode(dns.rcode.SERVFAIL)
            self._transport.sendto(response.to_wire(max_size=4096), client)
        except (dns.exception.DNSException, IndexError):
            log.debug("Ignored a malformed DNS message.")

    async def _answer(self, response: "dns.message.Message") -> bool:
        """Fills in the answer, and says whether the name exists."""
        import dns.rrset
        from dns.rdatatype import AAAA, A

        ways, question = self._ways(), response.question[0]
        name = question.name.to_text(omit_final_dot=True).lower()
        if (ports := egress.listed_ports(name, ways.hosts)) and re.fullmatch(r"[-\w.]+", name):
            if question.rdtype == A:
                response.answer.append(dns.rrset.from_text(question.name, 5, "IN", A, await self._alias(name, ports)))
            return True
        service = service_name(name, ways)
        if service or ways.networks or ways.internet:
            upstream = await _ask(ways.name_server, service or name, question.rdtype)
            records = [record for rrset in upstream.answer if rrset.rdtype == question.rdtype for record in rrset]
            addresses = [record.to_text() for record in records if record.rdtype in (A, AAAA)]
            if service or not addresses or any(reachable(address, ways) for address in addresses):
                response.answer += [dns.rrset.from_rdata_list(question.name, 5, records)] if records else []
                if upstream.rcode() == 0 or service or not egress.service_named(name, "", ways.cluster_domain):
                    return upstream.rcode() == 0
        if question.rdtype == A and (entry := entry_for(name, ways)):
            self._on_block(entry)
        return False

    async def _alias(self, name: str, ports: set[int]) -> str:
        async with self._listening:
            known = self._aliases.pop(name, None)
            address, servers = self._aliases[name] = known or (str(_FIRST_ALIAS + next(self._numbers) % 2**20), {})
            if len(self._aliases) > MAX_NAMES:
                self._forget(next(iter(self._aliases)))
            for port in ports - servers.keys():
                servers[port] = await asyncio.start_server(functools.partial(self._tunnel, name, port), address, port)
        return address

    def _forget(self, name: str) -> None:
        for server in self._aliases.pop(name)[1].values():
            server.close()

    async def _tunnel(self, name: str, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ways = self._ways()
        try:
            outside = await tunnels.connect(ways.proxy, f"{name}:{port}", f"Bearer {ways.ticket}")
        except OSError as error:
            log.warning("Cannot connect to %s:%d: %s", name, port, error)
            if isinstance(error, tunnels.TunnelRefused) and error.entry:
                self._on_block(error.entry)
            writer.close()
        else:
            await tunnels.splice((reader, writer), outside)


async def _ask(server: str, name: str, kind: int) -> "dns.message.Message":
    import dns.message

    address, _, port = server.rpartition(":")
    query, loop = dns.message.make_query(name, dns.rdatatype.RdataType(kind), use_edns=0), asyncio.get_running_loop()
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as channel:
        channel.setblocking(False)
        channel.connect((address.strip("[]"), int(port)))
        for patience in (0.25, 0.25, 0.5, 0.5, 1, 2):
            channel.send(query.to_wire())
            try:
                async with asyncio.timeout(patience):
                    answer = dns.message.from_wire(await loop.sock_recv(channel, 65535))
            except TimeoutError:
                continue
            if query.is_response(answer):
                return answer
    raise TimeoutError(f"the cluster's name server, {server}, does not answer")
