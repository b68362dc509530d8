"""The clients that wait for notifications outside any call, and what each may hear."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from dataclasses import field as default

from toolfleet_gateway.calls import LEVELS, Client
from toolfleet_gateway.messages import Fields, field, notification
from toolfleet_gateway.policy import may_read
from toolfleet_gateway.streams import Stream
from toolfleet_runtime.mcp import SUBSCRIPTION_KEY

SECTIONS = ("tools", "resources", "prompts")
MAX_URIS = 1024
ABSENT_AFTER = 300.0  # seconds without a stream or a request


@dataclass(eq=False)
class Watcher:
    """A `subscriptions/listen` request, or a legacy session."""

    client: Client
    headers: dict[bytes, bytes]  # with which to identify the caller again
    sections: tuple[str, ...] = SECTIONS
    uris: set[str] = default(default_factory=set)
    request_id: int | str | None = None
    stream: Stream | None = None
    seen: float = default(default_factory=time.monotonic)

    def tell(self, method: str, params: Fields | None = None) -> None:
        if self.stream and self._wants(method, params):
            params = dict(params or {})
            meta = field(params, "_meta")
            meta = {key: meta[key] for key in meta if key != SUBSCRIPTION_KEY} if isinstance(meta, dict) else {}
            if self.client.modern:
                meta[SUBSCRIPTION_KEY] = self.request_id
            params.pop("_meta", None)
            self.stream.put(notification(method, params | ({"_meta": meta} if meta else {})))

    def _wants(self, method: str, params: Fields | None) -> bool:
        if method.endswith("/list_changed"):
            return method.split("/")[1] in self.sections
        if method == "notifications/resources/updated":
            uri = field(params, "uri")
            within = isinstance(uri, str) and any(
                uri == own or uri.startswith(own.rstrip("/") + "/") for own in self.uris
            )
            return within and may_read(self.client.caller, uri)
        if session := self.client.session:
            return (
                method != "notifications/message"
                or field(params, "level") in LEVELS[LEVELS.index(session.level or "debug") :]
            )
        return False


class Watchers:
    def __init__(self) -> None:
        self.all: set[Watcher] = set()

    def forget_absent(self) -> None:
        """Most clients never end their sessions. One that comes back is added again."""
        limit = time.monotonic() - ABSENT_AFTER
        self.all = {watcher for watcher in self.all if watcher.stream or watcher.seen > limit}

    def lists_changed(self, sections: Iterable[str], watchers: Iterable[Watcher] | None = None) -> None:
        for section in sections:
            for watcher in self.all if watchers is None else watchers:
                watcher.tell(f"notifications/{section}/list_changed")
