"""The rules for addresses are tested as pure functions. Nothing but loopback is dialled."""

import asyncio

import pytest

from tests.keys import keyring
from toolfleet_api import egress
from toolfleet_api.config import ProxyConfig, Ticket
from toolfleet_egress import packages
from toolfleet_egress.proxy import Proxy, admits
from toolfleet_runtime import tunnels

KEYS = keyring()
CONFIG = ProxyConfig(public_keys=KEYS.public_keys("egress"))
TICKET = Ticket(sub="server:a/b", hosts=("localhost:443", "a.test:443"))


@pytest.mark.parametrize(
    "address",
    ["169.254.169.254", "::ffff:169.254.169.254", "fd00:ec2::254", "fe80::1", "127.0.0.1", "::1", "0.0.0.0"],
)
def test_nothing_leads_a_name_to_the_node_itself(address):
    everything = ("0.0.0.0/0", "::/0")
    ticket = Ticket(sub="", trusted=("a.test:443",), networks=tuple((cidr, None) for cidr in everything))
    assert not admits(ticket, "a.test", 443, address, ProxyConfig(public_keys=(), private_networks=everything))


@pytest.mark.parametrize(
    "address", ["10.0.0.1", "172.20.0.1", "192.168.0.1", "100.100.100.200", "64:ff9b::a00:1", "fd00::1"]
)
def test_a_name_leads_to_a_private_address_only_if_that_is_listed_too(address):
    listed = lambda port: Ticket(sub="", networks=((egress.alone(address), port),))
    assert not admits(TICKET, "a.test", 443, address, CONFIG)
    assert not admits(listed(80), "a.test", 443, address, CONFIG)
    assert admits(listed(443), "a.test", 443, address, CONFIG)


def test_the_chart_says_which_ranges_are_the_company_s_and_which_the_cluster_s():
    config = ProxyConfig(
        public_keys=(), private_networks=("10.0.0.0/8",), cluster_networks=("10.244.0.0/16", "203.0.113.0/24")
    )
    addresses = ("10.1.0.1", "198.51.100.1", "2001:db8::1", "10.244.0.5", "203.0.113.1")
    assert [admits(TICKET, "a.test", 443, one, config) for one in addresses] == [True, True, True, False, False]


@pytest.mark.parametrize(
    ("ticket", "target", "refusal"),
    [
        ("", "localhost:443", "407"),
        (keyring().ticket(TICKET), "localhost:443", "407"),
        (KEYS.ticket(TICKET), "localhost:80", "403 The host is not listed"),
        (KEYS.ticket(TICKET), "localhost:443", "403 The host's address"),
    ],
    ids=["no ticket", "another fleet's ticket", "unlisted port", "loopback"],
)
async def test_refusals_name_their_cause(ticket, target, refusal):
    async with await asyncio.start_server(Proxy(lambda: CONFIG).handle, "127.0.0.1", 0) as proxy:
        with pytest.raises(tunnels.TunnelRefused, match=refusal):
            await tunnels.connect(f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}", target, f"Bearer {ticket}")


async def test_a_public_host_is_reached_through_the_parent_proxy(monkeypatch):
    heads = []

    async def parent(reader, writer):
        heads.append(await tunnels.read_head(reader))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        writer.write((await reader.read()).upper())
        writer.close()

    async def public_address(name, port, **_):
        return [(0, 0, 0, "", ("198.51.100.1", port))]

    async with await asyncio.start_server(parent, "127.0.0.1", 0) as upper:
        proxy = Proxy(lambda: CONFIG, f"http://user:p%40ss@127.0.0.1:{upper.sockets[0].getsockname()[1]}")
        async with await asyncio.start_server(proxy.handle, "127.0.0.1", 0) as lower:
            monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", public_address)
            place = f"127.0.0.1:{lower.sockets[0].getsockname()[1]}"
            reader, writer = await tunnels.connect(place, "a.test:443", f"Bearer {KEYS.ticket(TICKET)}")
            writer.write(b"half closed")
            writer.write_eof()
            assert await reader.read() == b"HALF CLOSED"
            writer.close()
    assert heads[0][0] == "CONNECT a.test:443 HTTP/1.1"
    assert heads[0][1]["proxy-authorization"] == "Basic dXNlcjpwQHNz"


def test_versions_are_spelt_as_for_uvx():
    spelt = ["a@1.2.post1", "a@latest", "a[b]>=1", "a @ https://example.com/a.whl"]
    assert list(map(packages.requirement, spelt)) == ["a==1.2.post1", "a", *spelt[2:]]


def test_the_program_is_the_only_one_or_the_package_s_namesake():
    assert packages.choose(["serve"], "pkg", None) == "serve"
    assert packages.choose(["serve", "pkg"], "pkg", None) == "pkg"
    with pytest.raises(packages.InstallError, match=r"set `executable` to one of \['a', 'b'\]"):
        packages.choose(["a", "b"], "pkg", None)
