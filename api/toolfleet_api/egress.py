"""The entries of `sandbox.egress`, and which addresses each may reach."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from toolfleet_api.names import Ref
from toolfleet_api.text import LABEL

_OCTET = r"(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_PORT = r"(6553[0-5]|655[0-2][0-9]|65[0-4][0-9]{2}|6[0-4][0-9]{3}|[1-5][0-9]{4}|[1-9][0-9]{0,3})"
_ADDRESS = rf"({_OCTET}(\.{_OCTET}){{3}}(/(3[0-2]|[12]?[0-9]))?|\[[0-9a-f:]+(/[0-9]{{1,3}})?\])"
_HOST = rf"(\*\.)?({LABEL}\.)+[a-z]([-a-z0-9]*[a-z0-9])?"
PATTERN = rf"^(kubernetes|internet|service:({LABEL}/)?{LABEL}|{_ADDRESS}(:({_PORT}|\*))?|{_HOST}(:{_PORT})?)$"

PROXY_PORT = 3128
CANARY_PORT = 3129  # open in the proxy but not in its NetworkPolicy: who gets through has no enforcement

# Not the internet: private, shared, link-local, loopback, multicast and translated ranges, and Azure's host agent.
NOT_PUBLIC = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "168.63.129.16/32", "169.254.0.0/16"),
    *("172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3"),
    *("::/3", "2002::/16", "4000::/2", "8000::/1"),
)
# Where a node keeps its own services and its cloud credentials.
NODE_LOCAL = ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "::/127", "fe80::/10", "fd00:ec2::/32")


@dataclass(frozen=True)
class HostRoute:
    name: str
    port: int

    def __str__(self) -> str:
        return f"{self.name}:{self.port}"


@dataclass(frozen=True)
class NetworkRoute:
    cidr: str
    port: int | None  # None: every port


@dataclass(frozen=True)
class ServiceRoute:
    namespace: str
    name: str


@dataclass(frozen=True)
class Internet:
    pass


Route = HostRoute | NetworkRoute | ServiceRoute | Internet
KUBERNETES = ServiceRoute("default", "kubernetes")


def parse(entry: str, namespace: str, cluster_domain: str) -> Route:
    if entry == "internet":
        return Internet()
    if entry == "kubernetes":
        return KUBERNETES
    if entry.startswith("service:"):
        return ServiceRoute(*Ref(namespace, "").near(entry.removeprefix("service:")))
    match = re.fullmatch(r"\[?(.*?)\]?(?::(\d+|\*))?", entry)
    assert match
    host, port = match[1], match[2] or "443"
    if re.fullmatch(r"[\d./]+|.*:.*", host):
        return NetworkRoute(str(ip_network(host, strict=False)), None if port == "*" else int(port))
    return service_named(host, namespace, cluster_domain) or HostRoute(host, int(port))


def authority(url: str) -> str:
    """A URL's HOST:PORT."""
    parts = urlsplit(url)
    return join((parts.hostname or "").rstrip("."), parts.port or {"http": 80, "https": 443}.get(parts.scheme, 5432))


def of_url(url: str, namespace: str, cluster_domain: str) -> Route:
    return parse(authority(url), namespace, cluster_domain)


def alone(address: str) -> str:
    """The CIDR of one address."""
    return str(ip_network(address))


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def service_named(host: str, namespace: str, cluster_domain: str) -> ServiceRoute | None:
    """The Service that a host name can only mean: `NAME`, or `[POD.]NAME.NAMESPACE.svc[.DOMAIN]`."""
    labels = host.removesuffix(f".{cluster_domain}").split(".")
    if len(labels) == 1:
        return ServiceRoute(namespace, host)
    return ServiceRoute(labels[-2], labels[-3]) if len(labels) >= 3 and labels[-1] == "svc" else None


def listed_ports(name: str, hosts: Iterable[str]) -> set[int]:
    """The ports on which `hosts` admit a name. `*.example.org` covers every name below `example.org`."""
    listed = (host.rpartition(":") for host in hosts)
    return {
        int(port)
        for pattern, _, port in listed
        if name == pattern or (pattern[0] == "*" and name.endswith(pattern[1:]))
    }


def within(address: str, networks: Iterable[str]) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address) and ip.ipv4_mapped:
        ip = ip.ipv4_mapped
    return any(ip in ip_network(network) for network in networks)
