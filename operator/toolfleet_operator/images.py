"""Reads an image's digest and entrypoint from its registry, by the OCI distribution API."""

import base64
import hashlib
import json
import re
from urllib.request import parse_http_list, parse_keqv_list

import aiohttp
from aiohttp.abc import ResolveResult

from toolfleet_api import egress
from toolfleet_api.config import Json, Names, Record

_MANIFESTS = ", ".join(
    f"application/vnd.{kind}+json"
    for kind in (
        *("oci.image.index.v1", "oci.image.manifest.v1"),
        *("docker.distribution.manifest.list.v2", "docker.distribution.manifest.v2"),
    )
)
_MAX_DOCUMENT = 4 * 1024 * 1024


class Image(Record, frozen=True, kw_only=True):
    pinned: str | None = None
    entrypoint: Names = ()
    cmd: Names = ()
    error: str | None = None  # why the registry could not be read


def split(image: str) -> tuple[str, str, str]:
    """Registry, repository, and tag or digest."""
    name, _, digest = image.partition("@")
    registry, _, rest = name.partition("/")
    if not rest or not (re.search(r"[.:]", registry) or registry == "localhost"):
        registry, rest = "docker.io", name
    repository, _, tag = rest.partition(":")
    if registry == "docker.io" and "/" not in repository:
        repository = f"library/{repository}"
    return registry, repository, digest or tag or "latest"


def login_for(registry: str, pull_secrets: list[Json]) -> str | None:
    for secret in pull_secrets:
        config = json.loads(base64.b64decode(secret.get("data", {}).get(".dockerconfigjson", "e30=")))
        for server, entry in config.get("auths", {}).items():
            if server.rpartition("//")[2].partition("/")[0].replace("index.docker.io", "docker.io") == registry:
                pair = f"{entry.get('username')}:{entry.get('password')}".encode()
                return f"Basic {entry.get('auth') or base64.b64encode(pair).decode()}"
    return None


class _NotTheNode(aiohttp.TCPConnector):
    """An image's name is a user's text, and must not send the operator to its own or its node's services."""

    async def _resolve_host(self, host: str, port: int, traces: object = None) -> list[ResolveResult]:
        found = await super()._resolve_host(host, port)
        if any(egress.within(result["host"], egress.NODE_LOCAL) for result in found):
            raise OSError(0, "a local address")
        return found


async def inspect(image: str, pull_secrets: list[Json]) -> Image:
    registry, repository, reference = split(image)
    base = f"https://{'registry-1.docker.io' if registry == 'docker.io' else registry}/v2/{repository}"
    try:
        async with aiohttp.ClientSession(connector=_NotTheNode(), timeout=aiohttp.ClientTimeout(5)) as session:
            url = f"{base}/manifests/{reference}"
            authorization = await _sign_in(session, url, repository, login_for(registry, pull_secrets))
            raw = await _get(session, url, authorization)
            manifest = json.loads(raw)
            if "manifests" in manifest:
                linux = [m for m in manifest["manifests"] if m.get("platform", {}).get("os") == "linux"]
                manifest = json.loads(await _get(session, f"{base}/manifests/{linux[0]['digest']}", authorization))
            config = json.loads(await _get(session, f"{base}/blobs/{manifest['config']['digest']}", authorization))
        return Image(
            pinned=f"{image.partition('@')[0]}@sha256:{hashlib.sha256(raw).hexdigest()}",
            entrypoint=tuple(map(str, config["config"].get("Entrypoint") or ())),
            cmd=tuple(map(str, config["config"].get("Cmd") or ())),
        )
    except aiohttp.ClientResponseError as error:
        return Image(error=f"{registry} answered {error.status}")
    except (aiohttp.ClientError, TimeoutError):
        return Image(error=f"no connection to {registry}")
    except (ValueError, LookupError, TypeError, AttributeError):
        return Image(error=f"the answer of {registry}, or a pull Secret, is malformed")


async def _sign_in(session: aiohttp.ClientSession, url: str, repository: str, login: str | None) -> str | None:
    async with session.head(url, headers={"Accept": _MANIFESTS}) as response:
        scheme, _, rest = response.headers.get("WWW-Authenticate", "").partition(" ")
    if scheme.lower() != "bearer":
        return login
    challenge = parse_keqv_list(parse_http_list(rest))
    query = {"service": challenge.get("service", ""), "scope": f"repository:{repository}:pull"}
    if not challenge["realm"].startswith("https://"):
        raise ValueError
    token = json.loads(await _get(session, challenge["realm"], login, query))
    return f"Bearer {token.get('token') or token['access_token']}"


async def _get(session: aiohttp.ClientSession, url: str, authorization: str | None, query: Json | None = None) -> bytes:
    headers = {"Accept": _MANIFESTS} | ({"Authorization": authorization} if authorization else {})
    body = b""
    async with session.get(url, headers=headers, params=query, raise_for_status=True) as response:
        async for chunk in response.content.iter_any():
            if len(body := body + chunk) > _MAX_DOCUMENT:
                raise ValueError
    return body
