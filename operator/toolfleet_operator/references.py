"""The Secrets, ConfigMaps and claims that a spec names."""

from collections.abc import Iterator
from typing import NamedTuple

from toolfleet_api import resolver
from toolfleet_api.config import Json, Problem, digest
from toolfleet_api.grants import Resource
from toolfleet_api.server import MCPServer
from toolfleet_operator.cache import Cache
from toolfleet_operator.kinds import CLAIM, CONFIG_MAP, SECRET, Kind

MISSING = {kind: f"Missing{kind.name}" for kind in (SECRET, CONFIG_MAP, CLAIM)}  # the reasons in status


class Use(NamedTuple):
    kind: Kind
    name: str
    key: str | None = None
    optional: bool = False


def _use(kind: Kind, source: Json | None, field: str = "name") -> Iterator[Use]:
    if source is not None:
        name, optional = str(source.get(field, "")), bool(source.get("optional"))
        for key in [item.get("key") for item in source.get("items") or []] or [source.get("key")]:
            yield Use(kind, name, key, optional)


def uses(resource: Resource) -> Iterator[Use]:
    spec = resource.spec
    for var in spec.env:
        source = var.value_from.plain() if var.value_from else {}
        yield from _use(SECRET, source.get("secretKeyRef"))
        yield from _use(CONFIG_MAP, source.get("configMapKeyRef"))
    for source in (entry.plain() for entry in spec.env_from):
        yield from _use(SECRET, source.get("secretRef"))
        yield from _use(CONFIG_MAP, source.get("configMapRef"))
    for volume in spec.volumes:
        yield from _use(SECRET, volume.secret, "secretName")
        yield from _use(CONFIG_MAP, volume.config_map)
        yield from _use(CLAIM, volume.persistent_volume_claim, "claimName")
        yield from _use(SECRET, (volume.csi or {}).get("nodePublishSecretRef"))
        for source in (volume.projected or {}).get("sources", []):
            yield from _use(SECRET, source.get("secret"))
            yield from _use(CONFIG_MAP, source.get("configMap"))
    for ref in resolver.secret_variables(resource).values():
        yield Use(SECRET, ref.name, ref.key)
    yield from _use(CONFIG_MAP, spec.ca_bundle_ref.plain() if spec.ca_bundle_ref else None)


def keeps_tokens(resource: Resource) -> bool:
    """On a claim that the operator makes."""
    return bool(isinstance(resource, MCPServer) and resource.spec.oauth and resource.spec.oauth.refresh_token_ref)


class Inputs(NamedTuple):
    content: str  # changes when the pods must roll
    missing: Problem | None
    exclusive: bool  # a claim that only one pod may use


def read(resource: Resource, cache: Cache) -> Inputs:
    contents, absent, exclusive = [], None, keeps_tokens(resource)
    for use in uses(resource):
        found = cache.get(use.kind, resource.ref._replace(name=use.name))
        if found and use.kind == CLAIM:
            exclusive |= not {"ReadWriteMany", "ReadOnlyMany"} & set(found["spec"]["accessModes"])
        elif found and use.key in (None, *found["keys"]):
            contents.append(found["content"])
        elif not use.optional:
            absent = use, bool(found)
    return Inputs(digest(contents), _missing(resource, *absent) if absent else None, exclusive)


def _missing(resource: Resource, use: Use, exists: bool) -> Problem:
    if exists:
        fault = f"has no key {use.key!r}; add it"
    else:
        keys = sorted({other.key for other in uses(resource) if other[:2] == use[:2] and other.key})
        fault = "does not exist; create it" + (f", with {', '.join(map(repr, keys))}" if keys else "")
    ref = resource.ref._replace(name=use.name)
    return Problem(reason=MISSING[use.kind], message=f"{use.kind.name} {ref} {fault}.")
