"""The watched objects, trimmed and kept as compressed JSON."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from toolfleet_api.config import Json, digest
from toolfleet_api.names import GROUP, Ref, pod_label
from toolfleet_operator import drift
from toolfleet_operator.kinds import CONFIG_MAP, MANAGED_BY, RESOURCES, SECRET, Key, Kind

Listener = Callable[[Kind, Ref, Json | None, Json | None, bool], None]  # before, after, and whether we wrote it


class Entry(NamedTuple):
    version: int
    packed: bytes


def ref_of(obj: Json) -> Ref:
    return Ref(obj["metadata"]["namespace"], obj["metadata"]["name"])


def owner_of(obj: Json) -> Key | None:
    labels = obj["metadata"].get("labels", {})
    for role in RESOURCES if MANAGED_BY.items() <= labels.items() else ():
        if name := labels.get(pod_label(role)):
            return Key(role, Ref(obj["metadata"]["namespace"], name))
    return None


def trimmed(kind: Kind, obj: Json, uid: str) -> Json:
    """Of a Secret's or ConfigMap's content only a digest stays, salted so that it tells nothing of a weak password."""
    metadata = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    metadata["annotations"] = {k: v for k, v in metadata.get("annotations", {}).items() if k.startswith(GROUP)}
    slim = obj | {"metadata": metadata} | drift.meddling(obj)
    if kind in (SECRET, CONFIG_MAP):
        data = slim.pop("data", {}) | slim.pop("binaryData", {})
        slim |= {"content": digest([uid, data]), "keys": sorted(data)}
    return slim


class Cache:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._entries: dict[Kind, dict[Ref, Entry]] = defaultdict(dict)
        self._owned: dict[tuple[Kind, Key], tuple[Ref, ...]] = {}

    def get(self, kind: Kind, ref: Ref) -> Json | None:
        entry = self._entries[kind].get(ref)
        return msgspec.json.decode(zlib.decompress(entry.packed), type=Json) if entry else None

    def owned(self, kind: Kind, key: Key) -> list[Json]:
        return [obj for ref in self._owned.get((kind, key), ()) if (obj := self.get(kind, ref))]

    def version(self, kind: Kind, ref: Ref) -> int:
        entry = self._entries[kind].get(ref)
        return entry.version if entry else 0

    def refs(self, kind: Kind) -> Iterator[Ref]:
        return iter(self._entries[kind])

    def put(self, kind: Kind, obj: Json, ours: bool = False) -> None:
        """Takes the object unless a newer one is here: the answer to our own write comes before its watch event."""
        ref, version = ref_of(obj), int(obj["metadata"]["resourceVersion"])
        if version > self.version(kind, ref):
            old, new = self.get(kind, ref), trimmed(kind, obj, obj["metadata"]["uid"])
            self._entries[kind][ref] = Entry(version, zlib.compress(msgspec.json.encode(new), 1))
            self._changed(kind, ref, old, new, ours)

    def drop(self, kind: Kind, ref: Ref, uid: str | None = None) -> None:
        old = self.get(kind, ref)
        if old and uid in (None, old["metadata"]["uid"]):
            del self._entries[kind][ref]
            self._changed(kind, ref, old, None, False)

    def _changed(self, kind: Kind, ref: Ref, old: Json | None, new: Json | None, ours: bool) -> None:
        if old and (owner := owner_of(old)):
            rest = tuple(other for other in self._owned.pop((kind, owner)) if other != ref)
            self._owned |= {(kind, owner): rest} if rest else {}
        if new and (owner := owner_of(new)):
            self._owned[kind, owner] = (*self._owned.get((kind, owner), ()), ref)
        self._listener(kind, ref, old, new, ours)
