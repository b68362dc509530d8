"""What a gateway and an agent each supply in order to be hosted."""

import asyncio
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from toolfleet_api.config import Config, Json, Report
from toolfleet_runtime.asgi import Receive, Scope, Send
from toolfleet_runtime.callers import Doorkeeper
from toolfleet_runtime.issuers import IssuerKeys
from toolfleet_runtime.load import Load

C = TypeVar("C", bound=Config)


class Service(ABC, Generic[C]):
    def __init__(self, config: C) -> None:
        self.config = config
        self.load = Load()
        self.report = Report()
        self.changed = asyncio.Event()  # wakes whoever waits on `/admin/state`
        self._issuers = IssuerKeys(config.host)
        self.doorkeeper = Doorkeeper(config.access, self._issuers)

    @abstractmethod
    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answers every request but those for health, metrics and admin. It must ask `doorkeeper` first."""

    @abstractmethod
    async def run(self) -> None:
        """The background work. It is cancelled, and cleans up, once the last call has finished."""

    def reconfigure(self, config: C) -> None:
        """Takes a new config without dropping a call."""
        self.config = config
        self.doorkeeper = Doorkeeper(config.access, self._issuers)

    def drain(self) -> None:
        """Ends the streams that would never end by themselves. Calls in flight go on."""
        return

    def catalog(self) -> Json | None:
        """The answer of `/admin/catalog`."""
        return None

    def tell(self, report: Report) -> None:
        if report != self.report:
            self.report = report
            self.notify()

    def notify(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()
