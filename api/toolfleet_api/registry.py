"""The content of a server's registry ConfigMap."""

import base64

import msgspec

from toolfleet_api.config import Catalog, Json, digest, encode, pack, unpack

PLAIN_LIMIT = 900_000  # bytes of JSON; a ConfigMap holds 1 MiB
PACKED_LIMIT = 450_000  # bytes after compression; a gateway's Secret holds two catalogs during an upgrade
_FILES = {"tools.json": ["tools"], "resources.json": ["resources", "resourceTemplates"], "prompts.json": ["prompts"]}


def write(catalog: Catalog, url: str) -> Json:
    """The ConfigMap's `data` and, for a large catalog, its `binaryData`."""
    lists = msgspec.to_builtins(catalog)
    files = {name: {key: lists.get(key, []) for key in keys} for name, keys in _FILES.items()}
    data = {"url": url, "digest": digest(catalog)}
    if len(encode(catalog)) <= PLAIN_LIMIT:
        return {"data": data | {name: encode(content).decode() for name, content in files.items()}}
    packed = {f"{name}.gz": base64.b64encode(pack(content)).decode() for name, content in files.items()}
    return {"data": data, "binaryData": packed}


def read(config_map: Json) -> Catalog:
    lists: Json = {}
    for name in _FILES:
        if packed := config_map.get("binaryData", {}).get(f"{name}.gz"):
            lists |= unpack(base64.b64decode(packed), Json)
        else:
            lists |= msgspec.json.decode(config_map["data"][name])
    return msgspec.convert(lists, Catalog)
