"""Decides which revision of a server runs, and which catalog is accepted. No I/O."""

import base64
import lzma
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from toolfleet_api import compat
from toolfleet_api.config import Catalog, Grant, Json, Record, digest, encode
from toolfleet_api.server import MCPServer, ServerSpec
from toolfleet_operator.images import Image

# What can change a server's tools. Everything else reaches the serving pods even while a revision is held.
IDENTITY = (
    *("image", "uvx", "npx", "url", "command", "args", "workingDir", "transport", "port", "path", "headers", "oauth"),
    *("env", "envFrom", "volumes", "volumeMounts", "serviceAccountName"),
)


class Revision(Record, frozen=True, kw_only=True):
    """Stored in a ControllerRevision, which every later release must be able to read."""

    source: Json
    image: Image = Image()
    lock: str | None = None
    catalog: Catalog | None = None
    inputs: str = ""  # digest of the Secrets and ConfigMaps with which it showed that catalog

    @property
    def id(self) -> str:
        return digest(self.source)[:10]

    def applied_to(self, server: MCPServer) -> MCPServer:
        if self.source == source_of(server.spec):
            return server
        current = {name: value for name, value in server.spec.plain().items() if name not in IDENTITY}
        return server.model_copy(update={"spec": ServerSpec.model_validate(current | self.source)})

    @property
    def tools(self) -> list[Json]:
        return self.catalog.tools if self.catalog else []


class History(Record, frozen=True, kw_only=True):
    accepted: tuple[Revision, ...] = ()  # the last should run; those before it still have pods
    held: Revision | None = None

    def stored(self) -> Json:
        """A window as large as the text lets catalogs that differ little cost little more than one."""
        text = encode(self)
        window = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": max(4096, len(text))}]
        return {"format": 1, "history": base64.b64encode(lzma.compress(text, filters=window)).decode()}


def restore(data: Json) -> History:
    if data.get("format") != 1:
        raise ValueError("a later release of toolfleet wrote it; upgrade again.")
    try:
        return msgspec.json.decode(lzma.decompress(base64.b64decode(data["history"])), type=History)
    except (KeyError, lzma.LZMAError, msgspec.DecodeError):
        raise ValueError("it is damaged; delete it.") from None


def source_of(spec: ServerSpec) -> Json:
    return {name: value for name, value in spec.plain().items() if name in IDENTITY and value != []}


def _approval_digest(old: Revision, new: Revision, changes: tuple[compat.Change, ...]) -> str:
    """Covers what breaks too: an approval stays in the spec, and a later way to the same catalog can break more."""
    before = {tool["name"]: tool for tool in old.tools}
    return digest([new.tools, {change.tool: before.get(change.tool) for change in changes}])


@dataclass(frozen=True)
class Step:
    history: History
    candidate: Revision | None = None  # needs a pod, to show its tools
    changes: tuple[compat.Change, ...] = ()  # why `history.held` is held

    @property
    def approval(self) -> str | None:
        """What releases `history.held`."""
        held = self.history.held
        return _approval_digest(self.history.accepted[-1], held, self.changes) if held else None

    def affects(self, grant: Grant) -> bool:
        return any(grant.allows("tools", change.tool) for change in self.changes)


def advance(
    history: History,
    wanted: Revision,
    observe: Callable[[Revision], Revision | None],
    *,
    in_place: bool,
    in_use: Callable[[str], bool],
    spec: ServerSpec,
) -> Step:
    """`observe` gives a revision with the catalog that its pods show. `in_place`: it can have no candidate pod."""

    def judge(old: Revision, new: Revision) -> tuple[compat.Change, ...]:
        if old.tools == new.tools:
            return ()
        found = compat.breaking(old.tools, new.tools, pin_descriptions=spec.upgrades.pin_descriptions)
        changes = tuple(change for change in found if in_use(change.tool))
        return () if spec.upgrades.approve == _approval_digest(old, new, changes) else changes

    if not history.accepted:
        first = observe(wanted)
        return Step(History(accepted=(first,) if first else ()))
    *older, latest = history.accepted
    if older and wanted.id == older[0].id:  # reverted before the rollout ended
        older, latest = [], older[0]
    if wanted.id != latest.id and in_place:
        older, latest = [*older, latest], replace(wanted, catalog=latest.catalog)

    remembered = history.held if history.held and history.held.id == wanted.id else None
    live = observe(latest) or (remembered if wanted.id == latest.id else None) or latest
    withheld = judge(latest, live)
    latest = _except(live, latest, {change.tool for change in withheld})
    if wanted.id == latest.id:
        return Step(History(accepted=(*older, latest), held=live if withheld else None), changes=withheld)

    proposed = remembered if remembered and remembered.inputs == wanted.inputs else observe(wanted)
    if proposed is None:
        return Step(History(accepted=(*older, latest)), candidate=wanted)
    if changes := judge(latest, proposed):
        return Step(History(accepted=(*older, latest), held=proposed), changes=changes)
    return Step(History(accepted=(*older, latest, proposed)))


def _except(live: Revision, accepted: Revision, withheld: set[str]) -> Revision:
    """The live revision, but with the accepted form of each withheld tool."""
    if not withheld or live.catalog is None:
        return live
    tools = [tool for tool in live.tools if tool["name"] not in withheld]
    tools += [tool for tool in accepted.tools if tool["name"] in withheld]
    return replace(live, catalog=replace(live.catalog, tools=tools))


def pruned(history: History, running: set[str], rolled_out: bool) -> History:
    """The first revision stays until the rollout ends, since the registry shows its catalog until then."""
    accepted = history.accepted
    keep = [r for r in accepted[:-1] if not rolled_out and (r is accepted[0] or r.id in running)]
    return replace(history, accepted=(*keep, *accepted[-1:]))
