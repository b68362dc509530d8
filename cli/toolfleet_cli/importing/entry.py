"""One server, as a client would start or reach it."""

from dataclasses import dataclass, field

from toolfleet_api.config import Json


@dataclass
class Entry:
    """Any value may hold placeholders such as `${TOKEN}`."""

    name: str
    words: list[str] = field(default_factory=list)  # the command line; once it is understood, the server's arguments
    url: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    secret: set[str] = field(default_factory=set)  # values that the file itself calls secret
    spec: Json = field(default_factory=dict)  # what is known of the manifest
    notes: list[str] = field(default_factory=list)


class CannotImport(Exception):
    """Why one server is left out. The message never quotes a value."""
