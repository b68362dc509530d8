"""What the chart tells the operator."""

import os
from pathlib import Path

import msgspec

from toolfleet_api.config import Json, Names, Record, digest
from toolfleet_api.egress import join


class SandboxSettings(Record, frozen=True, kw_only=True):
    runtime_class_name: str = ""
    allow_runtime_classes: Names = ()
    allow_root: bool = False
    allow_writable_root: bool = False
    allow_host_path: bool = False
    allow_pod_metadata: Names = ()


class Packages(Record, frozen=True, kw_only=True):
    pypi: str = ""
    npm: str = ""
    extra_hosts: Names = ()


class Workloads(Record, frozen=True, kw_only=True):
    server_resources: Json = {}
    gateway_resources: Json = {}
    agent_resources: Json = {}
    installer_resources: Json = {}
    pod_labels: dict[str, str] = {}
    pod_annotations: dict[str, str] = {}
    env: list[Json] = []
    concurrent_upgrades: int = 2


class Settings(Record, frozen=True, kw_only=True):
    namespace: str
    image: str
    image_pull_policy: str = "IfNotPresent"
    image_pull_secrets: Names = ()
    namespaces: Names = ()
    cluster_domain: str = "cluster.local"
    tls: bool = True
    ca_secret: str = ""
    rotate_after: str = "90d"
    scrapers: list[Json] = []
    tracing_endpoint: str = ""
    dns_rule: Json = {}
    private_networks: Names = ()
    cluster_networks: Names = ()
    sandbox: SandboxSettings = SandboxSettings()
    packages: Packages = Packages()
    workloads: Workloads = Workloads()
    version: str = ""

    @property
    def release(self) -> str:
        return digest(self)


class Surroundings(Record, frozen=True, kw_only=True):
    """What the operator learns from its own pod."""

    pod_name: str = ""
    pod_ip: str = ""
    name_server: str = ""  # ADDRESS:PORT
    install_env: dict[str, str] = {}


def load() -> tuple[Settings, Surroundings]:
    lines = [line.split() for line in Path("/etc/resolv.conf").read_text().splitlines()]
    prefix = "TOOLFLEET_INSTALL_"
    return msgspec.json.decode(os.environ["TOOLFLEET_SETTINGS"], type=Settings), Surroundings(
        pod_name=os.environ["TOOLFLEET_POD_NAME"],
        pod_ip=os.environ["TOOLFLEET_POD_IP"],
        name_server=join(next(words[1] for words in lines if words[:1] == ["nameserver"]), 53),
        install_env={name.removeprefix(prefix): value for name, value in os.environ.items() if name.startswith(prefix)},
    )
