"""The cluster as the resolver's site."""

from dataclasses import dataclass

from toolfleet_api import names
from toolfleet_api.agent import Agent
from toolfleet_api.config import OPERATOR, Access, Host, Names
from toolfleet_api.grants import Resource
from toolfleet_operator.facts import Facts
from toolfleet_operator.settings import Settings, Surroundings

LAME_DUCK = 5
STATE_DIR = "/toolfleet/state"
EXTRA_CA = "/toolfleet/ca/ca.crt"


@dataclass(frozen=True)
class ClusterSite:
    settings: Settings
    surroundings: Surroundings
    facts: Facts

    def url(self, resource: Resource) -> str:
        base = f"{'https' if self.settings.tls else 'http'}://{names.service_host(resource)}:{names.SERVICE_PORT}"
        return base if isinstance(resource, Agent) else f"{base}/mcp"

    def host(self, resource: Resource) -> Host:
        current, *others = self.facts.keyring.secrets(f"replicas {resource.metadata.uid}")
        return Host(
            address="",
            port=names.PORT,
            metrics_port=names.METRICS_PORT,
            tls_name=names.service_host(resource) if self.settings.tls else None,
            fleet_ca=self.facts.keyring.authority.bundle if self.settings.tls else None,
            extra_ca_file=EXTRA_CA if resource.spec.ca_bundle_ref else None,
            secret=current,
            older_secrets=tuple(others),
            state_dir=STATE_DIR,
            lame_duck=LAME_DUCK,
        )

    def base_access(self) -> Access:
        return Access(signers={OPERATOR: self.facts.keyring.public_keys(OPERATOR)}, cluster=self.facts.cluster_keys)

    def signing_key(self, agent: Agent) -> str:
        return self.facts.keyring.secrets(f"agent {agent.metadata.uid}")[0]

    def public_keys(self, agent: Agent) -> Names:
        return self.facts.keyring.public_keys(f"agent {agent.metadata.uid}")

    def host_names(self, resource: Resource) -> list[str]:
        host = names.service_host(resource)
        return [host, f"{host}.{self.settings.cluster_domain}", host.removesuffix(".svc"), names.child(resource)]

    def tls_pem(self, resource: Resource) -> str:
        return self.facts.keyring.tls_pem(self.host_names(resource))
