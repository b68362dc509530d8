"""What the whole fleet's configs depend on, read from the cluster now and then: keys, the proxy, the API server."""

import asyncio
import base64
import logging
import secrets
import time
from dataclasses import dataclass, field

import msgspec

from toolfleet_api import egress
from toolfleet_api.config import ClusterKeys, Json, ProxyConfig, digest, encode
from toolfleet_api.fields import seconds
from toolfleet_api.names import GROUP
from toolfleet_operator.keys import Authority, Generation, Keyring, own_authority
from toolfleet_operator.kinds import CONFIG_MAP, POD, SECRET, SERVICE, SLICE
from toolfleet_operator.kube import ApiError, Kube
from toolfleet_operator.settings import Settings

log = logging.getLogger(__name__)
KEYS = "toolfleet.keys"
PROXY = "toolfleet-egress"
ROTATE = f"{GROUP}/rotate"


@dataclass(frozen=True)
class Facts:
    keyring: Keyring
    proxy_address: str
    cluster_keys: ClusterKeys | None = None
    api_rule: Json = field(default_factory=dict)  # the NetworkPolicy rule for `kubernetes`


async def gather(kube: Kube, settings: Settings) -> Facts:
    keyring = Keyring(await _generations(kube, settings), await _authority(kube, settings))
    await _configure_proxy(kube, settings, keyring)
    proxy = await kube.request("GET", SERVICE.path(settings.namespace, PROXY))
    api = await kube.request("GET", SLICE.path("default", "kubernetes"))
    addresses = sorted(address for endpoint in api["endpoints"] for address in endpoint["addresses"])
    issuer = (await kube.request("GET", "/.well-known/openid-configuration"))["issuer"]
    keys = sorted((await kube.request("GET", "/openid/v1/jwks"))["keys"], key=encode)
    return Facts(
        keyring=keyring,
        proxy_address=proxy["spec"]["clusterIP"],
        cluster_keys=ClusterKeys(issuer=issuer, jwks={"keys": keys}),
        api_rule={
            "to": [{"ipBlock": {"cidr": egress.alone(address)}} for address in addresses],
            "ports": [{"protocol": "TCP", "port": port["port"]} for port in api["ports"]],
        },
    )


async def _generations(kube: Kube, settings: Settings) -> tuple[Generation, ...]:
    def fresh() -> Generation:
        return Generation(seed=secrets.token_bytes(32), created=int(time.time()))

    stored = await kube.get(SECRET, settings.namespace, KEYS)
    if stored is None:
        generations = (fresh(), fresh(), fresh())
        body = {"metadata": {"name": KEYS}, "stringData": {"generations": encode(generations).decode()}}
        await kube.request("POST", SECRET.path(settings.namespace), body)
        return generations
    kept = msgspec.json.decode(base64.b64decode(stored["data"]["generations"]), type=tuple[Generation, ...])
    asked = ROTATE in stored["metadata"].get("annotations", {})
    if asked or time.time() - kept[-1].created > seconds(settings.rotate_after):
        kept = (*kept[1:], fresh())
        metadata = {"resourceVersion": stored["metadata"]["resourceVersion"], "annotations": {ROTATE: None}}
        patch = {"metadata": metadata, "stringData": {"generations": encode(kept).decode()}}
        await kube.patch(SECRET, settings.namespace, KEYS, patch)
        log.info("Rotated the keys.")
    return kept


async def _authority(kube: Kube, settings: Settings) -> Authority | None:
    if not settings.ca_secret:
        return None
    secret = await kube.request("GET", SECRET.path(settings.namespace, settings.ca_secret))
    data = {key: base64.b64decode(value) for key, value in secret["data"].items()}
    if not {"tls.crt", "tls.key"} <= data.keys():
        raise ApiError(422, f"Secret {settings.ca_secret} (tls.caSecret) needs the keys tls.crt and tls.key.")
    return own_authority(data["tls.crt"], data["tls.key"], data.get("ca.crt"))


async def _configure_proxy(kube: Kube, settings: Settings, keyring: Keyring) -> None:
    config = ProxyConfig(
        public_keys=keyring.public_keys("egress"),
        private_networks=settings.private_networks,
        cluster_networks=settings.cluster_networks,
    )
    data, namespace = {"config.json": encode(config).decode()}, settings.namespace
    live = await kube.get(CONFIG_MAP, namespace, PROXY)
    if not live or live.get("data") != data:
        metadata = {"name": PROXY, "namespace": namespace}
        await kube.apply(CONFIG_MAP, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
        async for pod in kube.each(POD._replace(labels=f"app.kubernetes.io/name={PROXY}"), namespace):
            await kube.refresh_volumes(pod, digest(data))


async def policy_ignored(proxy_address: str) -> bool:
    """The proxy's NetworkPolicy shuts its canary port to everyone."""
    try:
        async with asyncio.timeout(1):
            _, writer = await asyncio.open_connection(proxy_address, egress.CANARY_PORT)
    except OSError:
        return False
    writer.close()
    return True
