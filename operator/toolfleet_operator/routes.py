"""Where a workload may connect: the rules for its NetworkPolicy, and what its name server and the proxy need."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import Any

from toolfleet_api import egress
from toolfleet_api.agent import Agent
from toolfleet_api.config import Egress, Install, Json, Ticket
from toolfleet_api.egress import HostRoute, Internet, NetworkRoute, Route, ServiceRoute
from toolfleet_api.grants import Resource
from toolfleet_api.names import Ref
from toolfleet_api.server import MCPServer
from toolfleet_operator.build.network_policy import pods_in, tcp
from toolfleet_operator.site import ClusterSite

_PROVIDERS = {"openai": "https://api.openai.com", "anthropic": "https://api.anthropic.com"}
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "NPM_CONFIG_REGISTRY")


def urls_of(resource: Resource) -> list[str]:
    """The URLs in a spec that the gateway or agent itself must reach."""
    urls = [url for c in resource.spec.access if c.oidc for url in (c.oidc.issuer, c.oidc.jwks_url)]
    if isinstance(resource, Agent):
        urls += [m.base_url or _PROVIDERS[m.provider] for m in (resource.spec.model, *resource.spec.fallback_models)]
    else:
        urls += [resource.spec.url, resource.spec.oauth.token_url if resource.spec.oauth else None]
    return [url for url in urls if url]


def wanted(resource: Resource, urls: Iterable[str], domain: str) -> list[Route]:
    namespace = resource.ref.namespace
    listed = [egress.parse(entry, namespace, domain) for entry in resource.spec.sandbox.egress]
    return list(dict.fromkeys(listed + [egress.of_url(url, namespace, domain) for url in urls]))


def block(cidr: str, without: Iterable[str]) -> Json:
    """An ipBlock, less those of the given ranges that lie strictly inside it."""
    network: Any = ip_network(cidr)
    others = [other for other in map(ip_network, without) if other.version == network.version and other != network]
    inside = [str(other) for other in others if network.supernet_of(other)]
    return {"ipBlock": {"cidr": cidr} | ({"except": inside} if inside else {})}


@dataclass
class Ways:
    rules: list[Json] = field(default_factory=list)
    hosts: list[str] = field(default_factory=list)
    services: list[str] = field(default_factory=list)
    networks: list[NetworkRoute] = field(default_factory=list)
    internet: bool = False
    warnings: list[str] = field(default_factory=list)

    def add(self, route: Route, site: ClusterSite, service: Callable[[Ref], Json | None]) -> None:
        match route:
            case HostRoute():
                self.hosts.append(str(route))
            case NetworkRoute(cidr, port):
                self.networks.append(route)
                self.rules.append({"to": [block(cidr, egress.NODE_LOCAL)]} | ({"ports": tcp(port)} if port else {}))
            case Internet():
                self.internet = True
                closed = (*egress.NOT_PUBLIC, *site.settings.cluster_networks)
                self.rules.append({"to": [block("0.0.0.0/0", closed), block("2000::/3", closed)]})
            case ServiceRoute(namespace, name):
                self.services.append(f"{name}.{namespace}")
                if route == egress.KUBERNETES:
                    self.rules.append(site.facts.api_rule)
                else:
                    self._add_service(Ref(namespace, name), service(Ref(namespace, name)))

    def _add_service(self, ref: Ref, service: Json | None) -> None:
        """Policy applies after a Service's address is rewritten, so the rule names its pods."""
        spec = service["spec"] if service else {}
        if not spec.get("selector"):
            fault = "selects no pods; list its addresses" if service else "does not exist in a watched namespace"
            self.warnings.append(f"No way out to Service {ref}: it {fault}.")
            return
        ports = [{"protocol": port["protocol"], "port": port["targetPort"]} for port in spec.get("ports", [])]
        self.rules.append({"to": [pods_in(ref.namespace, spec["selector"])]} | ({"ports": ports} if ports else {}))

    def for_name_server(self, resource: Resource, site: ClusterSite) -> Egress:
        networks = tuple((route.cidr, route.port) for route in self.networks)
        ticket = Ticket(sub=f"{resource.role}:{resource.ref}", hosts=tuple(self.hosts), networks=networks)
        return Egress(
            proxy=egress.join(site.facts.proxy_address, egress.PROXY_PORT),
            ticket=site.facts.keyring.ticket(ticket) if self.hosts else "",
            name_server=site.surroundings.name_server,
            cluster_domain=site.settings.cluster_domain,
            namespace=resource.ref.namespace,
            hosts=tuple(self.hosts),
            services=tuple(self.services),
            networks=tuple(route.cidr for route in self.networks),
            internet=self.internet,
        )


def for_installer(server: MCPServer, ways: Ways, site: ClusterSite) -> Install:
    """The chart's index if it names one, else any public host; and whatever the spec itself names."""
    chart, domain = site.settings.packages, site.settings.cluster_domain
    variable, index = ("UV_DEFAULT_INDEX", chart.pypi) if server.spec.uvx else ("npm_config_registry", chart.npm)
    own = [url for var in server.spec.env if var.name.upper() in _INDEX_VARIABLES for url in (var.value or "").split()]
    own = [url[url.find("http") :] for url in own if "://" in url]  # uv also takes NAME=URL
    routes = [egress.of_url(url, server.ref.namespace, domain) for url in own]
    networks = [*ways.networks, *(route for route in routes if isinstance(route, NetworkRoute))]
    ticket = Ticket(
        sub=f"installer:{server.ref}",
        hosts=(*ways.hosts, *map(egress.authority, own), *(() if index else ("*:443",))),
        trusted=(*chart.extra_hosts, *((egress.authority(index),) if index else ())),
        networks=tuple((route.cidr, route.port) for route in networks),
    )
    return Install(
        proxy=egress.join(site.facts.proxy_address, egress.PROXY_PORT),
        ticket=site.facts.keyring.ticket(ticket),
        env=({variable: index} if index else {}) | site.surroundings.install_env,
    )
