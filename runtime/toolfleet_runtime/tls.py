"""TLS contexts for clients."""

import functools
import ssl

from toolfleet_api.config import Host


@functools.lru_cache(maxsize=4)
def fleet(ca: str) -> ssl.SSLContext:
    """Trusts gateways and agents, and nobody else."""
    return ssl.create_default_context(cadata=ca)


def outside(host: Host) -> ssl.SSLContext:
    """Trusts the system's CAs and `spec.caBundleRef`."""
    context = ssl.create_default_context()
    if host.extra_ca_file:
        context.load_verify_locations(host.extra_ca_file)
    return context
