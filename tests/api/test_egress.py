import re

import pytest

from toolfleet_api import egress
from toolfleet_api.egress import HostRoute, NetworkRoute, ServiceRoute


@pytest.mark.parametrize(
    ("entry", "route"),
    [
        ("api.example.com", HostRoute("api.example.com", 443)),
        ("*.example.org", HostRoute("*.example.org", 443)),
        ("db.example.com:5432", HostRoute("db.example.com", 5432)),
        ("10.1.2.3/16:5432", NetworkRoute("10.1.0.0/16", 5432)),
        ("10.1.2.3", NetworkRoute("10.1.2.3/32", 443)),
        ("10.1.0.0/16:*", NetworkRoute("10.1.0.0/16", None)),
        ("[fd00::1]", NetworkRoute("fd00::1/128", 443)),
        ("[fd00::/8]:80", NetworkRoute("fd00::/8", 80)),
        ("service:data/postgres", ServiceRoute("data", "postgres")),
        ("service:postgres", ServiceRoute("home", "postgres")),
        ("postgres.data.svc.cluster.local:5432", ServiceRoute("data", "postgres")),
        ("kubernetes", ServiceRoute("default", "kubernetes")),
        ("internet", egress.Internet()),
    ],
)
def test_each_form_of_entry(entry, route):
    assert re.fullmatch(egress.PATTERN, entry)
    assert egress.parse(entry, "home", "cluster.local") == route


@pytest.mark.parametrize("entry", ["*", "*.com*", "a.test:0", "a.test:65536", "a.test/x", "256.1.1.1", "A.test", "db"])
def test_malformed_entries(entry):
    assert not re.fullmatch(egress.PATTERN, entry)


def test_a_url_opens_only_its_own_host_and_port():
    route = lambda url: egress.of_url(url, "home", "cluster.local")
    assert route("https://API.example.com./v1?key=1") == HostRoute("api.example.com", 443)
    assert route("http://internet/v1") == ServiceRoute("home", "internet")
    assert route("http://10.0.0.1:8080") == NetworkRoute("10.0.0.1/32", 8080)


def test_a_wildcard_covers_only_names_below_it():
    ports = lambda name: egress.listed_ports(name, ["*.example.org:443", "a.example.org:80"])
    assert ports("a.example.org") == {80, 443} and ports("x.y.example.org") == {443}
    assert not ports("example.org") and not ports("evilexample.org") and not ports("a.example.org.evil.test")
