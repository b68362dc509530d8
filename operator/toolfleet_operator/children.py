"""Makes the cluster's objects what the builders say, with no request when they already are."""

from toolfleet_api.config import Json, digest
from toolfleet_api.names import GROUP, Ref
from toolfleet_operator import drift
from toolfleet_operator.cache import Cache, owner_of, ref_of, trimmed
from toolfleet_operator.kinds import BY_NAME, MANAGED_BY, POD, Key, Kind
from toolfleet_operator.kube import ApiError, Kube
from toolfleet_operator.verdict import Stall

APPLIED = f"{GROUP}/applied"


class Children:
    def __init__(self, kube: Kube, cache: Cache) -> None:
        self._kube, self._cache = kube, cache
        # An admission webhook may change what we apply. Applying again would change nothing, and never end.
        self._as_good_as_it_gets: dict[tuple[Kind, Ref], int] = {}

    async def ensure(self, desired: Json) -> Json:
        kind, ref = BY_NAME[desired["kind"]], ref_of(desired)
        annotations = desired["metadata"].get("annotations", {}) | {APPLIED: digest(desired)}
        desired = desired | {"metadata": desired["metadata"] | {"annotations": annotations}}
        live = self._cache.get(kind, ref)
        if live is None:
            return await self._create(kind, desired)
        if not _ours(live, desired):
            raise _taken(kind, ref)
        unchanged = live["metadata"]["annotations"].get(APPLIED) == annotations[APPLIED]
        resigned = self._as_good_as_it_gets.get((kind, ref)) == self._cache.version(kind, ref)
        if kind == POD or (unchanged and (resigned or _matches(kind, live, desired))):
            return live
        if live["edited"] and (whole := await self._kube.get(kind, *ref)):
            metadata = {
                "resourceVersion": whole["metadata"]["resourceVersion"],
                "managedFields": drift.reclaimed(whole),
            }
            await self._kube.patch(kind, *ref, {"metadata": metadata})
        live = await self._apply(kind, desired)
        if not _matches(kind, live, desired):
            self._as_good_as_it_gets[kind, ref] = self._cache.version(kind, ref)
        return live

    async def keep_only(self, kind: Kind, key: Key, wanted: list[Json]) -> None:
        """Ensures `wanted`, then deletes the resource's other objects of this kind."""
        for desired in wanted:
            await self.ensure(desired)
        keep = {ref_of(desired) for desired in wanted}
        for live in self._cache.owned(kind, key):
            if ref_of(live) not in keep:
                await self.delete(live)

    async def delete(self, live: Json) -> None:
        kind = BY_NAME[live["kind"]]
        if "deletionTimestamp" not in live["metadata"]:
            await self._kube.delete(kind, live["metadata"])
            if kind != POD:
                self._cache.drop(kind, ref_of(live), live["metadata"]["uid"])

    async def _create(self, kind: Kind, desired: Json) -> Json:
        try:
            # No object has this version, so the apply can create but never adopt.
            return await self._apply(kind, desired | {"metadata": desired["metadata"] | {"resourceVersion": "1"}})
        except ApiError as error:
            found = await self._kube.get(kind, *ref_of(desired)) if error.status == 409 else None
            if found is None:
                raise
        if not _ours(found, desired):
            raise _taken(kind, ref_of(desired))
        return await self._apply(kind, desired)

    async def _apply(self, kind: Kind, desired: Json) -> Json:
        live = await self._kube.apply(kind, desired)
        self._cache.put(kind, live, ours=True)
        return trimmed(kind, live, live["metadata"]["uid"])


def _taken(kind: Kind, ref: Ref) -> Stall:
    return Stall("NameTaken", f"{kind.name} {ref} exists and is not toolfleet's; remove it, or rename this resource.")


def _ours(live: Json, desired: Json) -> bool:
    owners = [{owner["uid"] for owner in obj["metadata"].get("ownerReferences", [])} for obj in (live, desired)]
    labelled = MANAGED_BY.items() <= live["metadata"].get("labels", {}).items()
    return bool(owners[0] & owners[1]) or (labelled and owner_of(live) == owner_of(desired))


def _matches(kind: Kind, live: Json, desired: Json) -> bool:
    return not live["edited"] and drift.covers(
        live, trimmed(kind, desired, live["metadata"]["uid"]) | {"autoscaled": live["autoscaled"]}
    )
