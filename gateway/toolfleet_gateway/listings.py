"""What a server lists, read to the last page."""

import hashlib
import time
import weakref
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw

from toolfleet_api.config import Section
from toolfleet_gateway.link import Link
from toolfleet_gateway.messages import Fields, ServerError, field
from toolfleet_gateway.wire import Down
from toolfleet_runtime.asgi import MAX_MESSAGE
from toolfleet_runtime.mcp import INTERNAL_ERROR, METHOD_NOT_FOUND

MAX_PAGES = 10_000


@dataclass(frozen=True)
class Kind:
    method: str
    key: str
    section: Section
    named_by: str


TOOLS = Kind("tools/list", "tools", "tools", "name")
KINDS = {
    kind.method: kind
    for kind in (
        TOOLS,
        Kind("resources/list", "resources", "resources", "uri"),
        Kind("resources/templates/list", "resourceTemplates", "resources", "uriTemplate"),
        Kind("prompts/list", "prompts", "prompts", "name"),
    )
}


@dataclass(eq=False)
class Listing:
    items: dict[str, Raw]
    rest: Fields  # the other fields of the first page


_known: weakref.WeakValueDictionary[bytes, Listing] = weakref.WeakValueDictionary()


async def read(link: Link, kind: Kind, timeout: float) -> Listing:
    """Equal lists give the same object, so that all processes share it, and all that is derived from it."""
    deadline, size = time.monotonic() + timeout, 0
    pages: list[Raw] = []
    cursors: set[str] = set()
    params: Fields = {}
    rest: Fields = {}
    while True:
        try:
            page = await link.request(kind.method, params, round(max(deadline - time.monotonic(), 0.1), 1))
        except ServerError as error:
            if pages or error.code != METHOD_NOT_FOUND:
                raise
            page = {}
        rest = rest if pages else {key: page[key].copy() for key in page if key not in (kind.key, "nextCursor")}
        pages.append(page.get(kind.key, Raw(b"[]")))
        cursor = field(page, "nextCursor")
        if (size := size + len(pages[-1]) + len(str(cursor))) > MAX_MESSAGE or len(pages) > MAX_PAGES:
            raise _faulty(kind, f"is longer than the limit of {MAX_PAGES} pages or {MAX_MESSAGE} bytes")
        if not cursor:
            break
        if str(cursor) in cursors:
            raise _faulty(kind, "repeats a cursor, and would never end")
        cursors.add(str(cursor))
        params = {"cursor": cursor}
    fingerprint = hashlib.blake2b(msgspec.json.encode([kind.key, rest]))
    for items in pages:
        fingerprint.update(items)
    return _known.get(fingerprint.digest()) or _known.setdefault(
        fingerprint.digest(), Listing(_index(kind, pages), rest)
    )


def _index(kind: Kind, pages: list[Raw]) -> dict[str, Raw]:
    items: dict[str, Raw] = {}
    try:
        for page in pages:
            for item in msgspec.json.decode(page, type=list[Raw] | None) or ():
                whole: Any = msgspec.json.decode(item)
                if isinstance(whole, dict) and isinstance(name := whole.get(kind.named_by), str):
                    items.setdefault(name, item)
    except (ValueError, RecursionError):
        raise _faulty(kind, "is not a list of objects") from None
    return items


def _faulty(kind: Kind, fault: str) -> Down:
    return Down("BadCatalog", f"The server's {kind.method} {fault}.", INTERNAL_ERROR)
