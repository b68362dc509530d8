"""Chooses the tools that the model sees in one step of a run."""

from collections.abc import Sequence

from toolfleet_agent import schemas
from toolfleet_agent.conversation import Conversation
from toolfleet_agent.finder import Finder
from toolfleet_agent.servers import READ_RESOURCE
from toolfleet_agent.toolbox import SEARCH, Toolbox
from toolfleet_agent.tools import Origin, Result, Tool, object_schema, string
from toolfleet_api.config import AgentConfig, Json
from toolfleet_api.text import one_line

_DESCRIPTION = (
    "Finds further tools: only a few of many are offered at first. Search whenever none of those fits, once for each "
    "thing that you need to do. The tools that it lists can then be called."
)
_SCHEMA = object_schema({"query": "What the tool should do, in a few words."})


class Offer:
    def __init__(self, finder: Finder, conversation: Conversation, functions: dict[str, Json]) -> None:
        """`functions` are the caller's own, by name."""
        self._finder, self._conversation, self._functions = finder, conversation, functions
        self._matched: tuple[Toolbox | None, list[str]] = None, []
        self._tools: list[Tool] = []
        self.search: Tool | None = None  # while it is offered

    async def choose(self, toolbox: Toolbox, config: AgentConfig) -> None:
        room = schemas.MAX_TOOLS - len(self._functions)
        if len(toolbox.tools) <= min(config.search_threshold, room):
            self.search, tools = None, list(toolbox.tools.values())
        else:
            self.search = self._search_tool(config.search_results)
            if self._matched[0] is not toolbox:
                question = next(m.words() for m in reversed(self._conversation.history) if m.role == "user")
                self._matched = toolbox, [t.function for t in await self._finder.best(question, config.search_results)]
            found = self._conversation.state.found[: max(config.search_threshold, config.search_results)]
            names = dict.fromkeys([READ_RESOURCE, *found, *self._matched[1]])
            tools = [self.search, *(toolbox.tools[name] for name in names if name in toolbox.tools)][:room]
            tools.sort(key=lambda tool: tool.function)  # a steady order keeps providers' prompt caches warm
        self._tools = [tool for tool in tools if tool.function not in self._functions]

    def remember(self, names: Sequence[str]) -> None:
        """Keeps tools on offer that were found or used."""
        if self.search:
            state = self._conversation.state
            state.found = list(dict.fromkeys([*names, *state.found]))[: schemas.MAX_TOOLS]

    def definitions(self, provider: schemas.Provider) -> list[object]:
        callers = [_callers(provider, function) for function in self._functions.values()]
        return [*(tool.encoded(provider) for tool in self._tools), *callers]

    def _search_tool(self, limit: int) -> Tool:
        async def search(arguments: Json, _: Origin) -> Result:
            tools = await self._finder.best(string(arguments, "query"), limit)
            self.remember([tool.function for tool in tools])
            lines = [f"{tool.function}: {one_line(tool.description, 200)}" for tool in tools]
            return Result("\n".join(lines) or "No tool matches. Try other words.")

        return Tool("", SEARCH, _DESCRIPTION, _SCHEMA, search)


def _callers(provider: schemas.Provider, function: Json) -> Json:
    if provider == "openai":
        return {"type": "function", "function": function}  # as it came, with `strict` and all
    schema, rules = schemas.portable(function.get("parameters"))
    return schemas.definition(
        provider, function["name"], f"{function.get('description') or ''} {rules}".strip(), schema
    )
