"""Names for imported servers."""

import re
import unicodedata

from toolfleet_api.workload import NAME_PATTERN
from toolfleet_cli.importing.entry import Entry


class Names:
    """Valid and distinct. A name that is valid already goes to the server that has it."""

    def __init__(self, originals: list[str]) -> None:
        self._reserved = {name for name in originals if re.fullmatch(NAME_PATTERN, name)}
        self._taken: set[str] = set()
        self._last: dict[str, int] = {}

    def take(self, entry: Entry) -> str:
        name = entry.name
        if name not in self._reserved or name in self._taken:
            package = (entry.spec.get("uvx") or entry.spec.get("npx") or {}).get("package", "")
            name = base = _slug(entry.name) or _slug(re.split(r"[@=<>]", package.rpartition("/")[2])[0]) or "server"
            while name in self._taken or name in self._reserved:
                self._last[base] = self._last.get(base, 1) + 1
                name = f"{base}-{self._last[base]}"
        self._taken.add(name)
        return name


def _slug(text: str) -> str:
    letters = "".join(c for c in unicodedata.normalize("NFKD", text.lower()) if not unicodedata.combining(c))
    slug = "-".join(re.findall("[a-z0-9]+", letters))
    return (f"mcp-{slug}" if slug[:1].isdigit() else slug)[:44].rstrip("-")
