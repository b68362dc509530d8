"""Keeps a search index of the toolbox, built in the background and only once it is needed."""

import asyncio
import contextlib
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from toolfleet_agent.toolbox import Toolbox

if TYPE_CHECKING:
    from toolfleet_agent.embeddings import Vectors
    from toolfleet_agent.search import SearchIndex

log = logging.getLogger(__name__)
EMBEDDING_WAIT = 3  # seconds for which queries wait for a new index's vectors, before words alone must do


@dataclass(eq=False)
class _Build:
    entries: dict[str, tuple[str, str, str]]  # by function name: server, name, description
    started: float = field(default_factory=time.monotonic)
    index: "Future[SearchIndex]" = field(init=False)
    embedded: Future[None] = field(init=False)


class Finder:
    def __init__(self) -> None:
        self._toolbox: Toolbox | None = None
        self._build: _Build | None = None
        self._vectors: dict[str, Vectors] = {}
        self._indexing, self._searching = ThreadPoolExecutor(1, "index"), ThreadPoolExecutor(1, "search")

    def follow(self, toolbox: Toolbox) -> _Build:
        if self._build is None or toolbox is not self._toolbox:
            entries = {name: (tool.server, tool.name, tool.description) for name, tool in toolbox.tools.items()}
            if self._build is None or entries != self._build.entries:
                self._build = build = _Build(entries)
                build.index = self._indexing.submit(_index, build)
                build.embedded = self._indexing.submit(self._embed, build)
            self._toolbox = toolbox
        return self._build

    def forget(self) -> None:
        """Also ends a build that is under way."""
        self._toolbox = self._build = None

    def _embed(self, build: _Build) -> None:
        index = build.index.result()
        keys = index.embed(self._vectors, lambda: self._build is build)
        self._vectors = {key: self._vectors[key] for key in keys if key in self._vectors}
        if index.problem:
            log.warning("%s", index.problem)

    async def best(self, toolbox: Toolbox, query: str, limit: int) -> list[str]:
        """Function names."""
        build = self.follow(toolbox)
        index = await asyncio.shield(asyncio.wrap_future(build.index))
        if not build.embedded.done():
            with contextlib.suppress(TimeoutError):
                patience = build.started + EMBEDDING_WAIT - time.monotonic()
                await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(build.embedded)), max(patience, 0))
        hits = await asyncio.get_running_loop().run_in_executor(self._searching, index.search, query, limit)
        names = list(build.entries)
        return [names[position] for position, _ in hits]


def _index(build: _Build) -> "SearchIndex":
    from toolfleet_agent.search import SearchIndex

    tools = [(server, {"name": name, "description": text}) for server, name, text in build.entries.values()]
    return SearchIndex(tools, embed=False)
