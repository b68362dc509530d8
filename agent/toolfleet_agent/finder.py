"""Keeps a search index of the toolbox, built in the background and only once it is needed."""

import asyncio
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from toolfleet_agent.toolbox import Toolbox
from toolfleet_agent.tools import Tool

if TYPE_CHECKING:
    from toolfleet_agent.embeddings import Vectors
    from toolfleet_agent.search import SearchIndex

log = logging.getLogger(__name__)
# Seconds for which queries wait for vectors, before words alone must do: after the start, and after a change.
FIRST_WAIT, LATER_WAIT = 10, 1.5


@dataclass(eq=False)
class _Build:
    entries: dict[str, tuple[str, str, str]]  # by function name: server, name, description
    started: float = field(default_factory=time.monotonic)
    awaited: bool = False
    index: "Future[SearchIndex]" = field(init=False)
    embedded: Future[None] = field(init=False)


class Finder:
    def __init__(self) -> None:
        self._toolbox = Toolbox([])
        self._started = time.monotonic()
        self._build: _Build | None = None
        self._vectors: dict[str, Vectors] = {}
        self._indexing, self._searching = ThreadPoolExecutor(1, "index"), ThreadPoolExecutor(1, "search")

    def follow(self, toolbox: Toolbox, needed: bool) -> None:
        self._toolbox, old = toolbox, self._build
        if old and not (needed and old.entries == self._entries()):
            self._build = None
            old.embedded.cancel()
            if not old.awaited:  # so that a burst of changes builds only the last
                old.index.cancel()
        if needed:
            self._current()

    def _entries(self) -> dict[str, tuple[str, str, str]]:
        return {name: (tool.server, tool.name, tool.description) for name, tool in self._toolbox.tools.items()}

    def _current(self) -> _Build:
        if self._build is None:
            self._build = build = _Build(self._entries())
            build.index = self._indexing.submit(_index, build)
            build.embedded = self._indexing.submit(self._embed, build)
        return self._build

    def _embed(self, build: _Build) -> None:
        index = build.index.result()
        keys = index.embed(self._vectors, lambda: self._build is build)
        self._vectors = {key: self._vectors[key] for key in keys if key in self._vectors}
        if index.problem:
            log.warning("%s", index.problem)

    async def best(self, query: str, limit: int) -> list[Tool]:
        build = self._current()
        build.awaited = True
        index = await asyncio.shield(asyncio.wrap_future(build.index))
        patience = max(self._started + FIRST_WAIT, build.started + LATER_WAIT) - time.monotonic()
        if patience > 0 and not build.embedded.done():
            await asyncio.wait([asyncio.wrap_future(build.embedded)], timeout=patience)
        hits = await asyncio.get_running_loop().run_in_executor(self._searching, index.search, query, limit)
        names, tools = list(build.entries), self._toolbox.tools
        return [tools[names[position]] for position, _ in hits if names[position] in tools]


def _index(build: _Build) -> "SearchIndex":
    from toolfleet_agent.search import SearchIndex

    tools = [(server, {"name": name, "description": text}) for server, name, text in build.entries.values()]
    return SearchIndex(tools, embed=False)
