import asyncio

import dns.asyncquery
import dns.message
import dns.rcode
import dns.rrset
import psutil
import pytest
from msgspec.structs import replace

from tests.support import eventually, free_port
from toolfleet_api.config import Egress
from toolfleet_runtime import tunnels
from toolfleet_runtime.name_server import NameServer

ZONE = {"db.data.svc.cluster.local.": "10.96.0.5", "corp.test.": "10.1.0.1", "public.test.": "198.51.100.1"}


class Upstream(asyncio.DatagramProtocol):
    def connection_made(self, transport):
        self.transport, self.asked = transport, []

    def datagram_received(self, data, client):
        response = dns.message.make_response(dns.message.from_wire(data))
        self.asked.append(name := response.question[0].name.to_text())
        if name in ZONE:
            response.answer.append(dns.rrset.from_text(name, 5, "IN", "A", ZONE[name]))
        else:
            response.set_rcode(dns.rcode.NXDOMAIN)
        self.transport.sendto(response.to_wire(), client)


class Pod:
    async def start(self):
        self.blocked, self.port = [], free_port()
        self.transport, self.upstream = await asyncio.get_running_loop().create_datagram_endpoint(
            Upstream, ("127.0.0.1", 0)
        )
        upstream = f"127.0.0.1:{self.transport.get_extra_info('sockname')[1]}"
        self.ways = Egress(proxy="", ticket="t", name_server=upstream, cluster_domain="cluster.local", namespace="data")
        self.task = asyncio.create_task(NameServer(lambda: self.ways, self.blocked.append, self.port).serve())
        await eventually(lambda: any(s.laddr.port == self.port for s in psutil.Process().net_connections("udp")))

    async def look_up(self, name, **ways):
        self.ways = replace(self.ways, **ways)
        answer = await dns.asyncquery.udp(dns.message.make_query(name, "A"), "127.0.0.1", 5, self.port)
        return answer.answer[0][0].address if answer.answer else dns.rcode.to_text(answer.rcode())


@pytest.fixture
async def pod():
    await (made := Pod()).start()
    yield made
    made.task.cancel()
    made.transport.close()


async def test_an_unlisted_name_is_reported_and_never_leaves_the_pod(pod):
    for name in ("public.test", "db.data.svc", "kubernetes.default.svc.cluster.local", "a\\010b.test"):
        assert await pod.look_up(name) == "NXDOMAIN"
    assert pod.blocked == ["public.test", "service:data/db", "kubernetes"]
    assert not pod.upstream.asked


@pytest.mark.parametrize("name", ["db", "db.data", "DB.data.svc", "db.data.svc.cluster.local"])
async def test_a_listed_service_has_every_usual_spelling(pod, name):
    assert await pod.look_up(name, services=("db.data",)) == "10.96.0.5"


async def test_a_name_resolves_only_to_an_address_that_is_open(pod):
    assert [await pod.look_up(name, internet=True) for name in ("public.test", "corp.test")] == [
        "198.51.100.1",
        "NXDOMAIN",
    ]
    assert await pod.look_up("corp.test", networks=("10.1.0.0/16",)) == "10.1.0.1"
    assert await pod.look_up("typo.test") == "NXDOMAIN"
    assert pod.blocked == ["corp.test"]


async def test_each_listed_name_gets_a_tunnel_of_its_own(pod):
    async def proxy(reader, writer):
        request, headers = await tunnels.read_head(reader)
        writer.write(f"HTTP/1.1 200 OK\r\n\r\n{request.split()[1]} {headers['proxy-authorization']}".encode())
        writer.close()

    port = free_port()
    async with await asyncio.start_server(proxy, "127.0.0.1", 0) as server:
        ways = {"hosts": (f"*.wild.test:{port}",), "proxy": f"127.0.0.1:{server.sockets[0].getsockname()[1]}"}
        for name in ("a.wild.test", "b.wild.test"):
            reader, writer = await asyncio.open_connection(await pod.look_up(name, **ways), port)
            assert await reader.read() == f"{name}:{port} Bearer t".encode()
            writer.close()
