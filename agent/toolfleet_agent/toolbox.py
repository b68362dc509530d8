"""One name space for every kind of tool, and the one door through which they are called."""

import logging
from collections.abc import Awaitable, Iterable
from typing import get_args

import msgspec

from toolfleet_agent.messages import cut, parse_arguments
from toolfleet_agent.names import hashed_name
from toolfleet_agent.schemas import MAX_TOOLS, Provider
from toolfleet_agent.tools import BadArgument, Origin, Paused, Result, Tool
from toolfleet_api.config import Json
from toolfleet_api.text import one_line

log = logging.getLogger(__name__)
SEARCH = "search_tools"


class Toolbox:
    """Tools under the names that models see."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools: dict[str, Tool] = {}
        self._stand_ins: dict[str, Tool] = {}
        for tool in tools:
            if tool.function in self.tools or tool.function == SEARCH:
                tool.function = hashed_name(tool.server, tool.name)
            self.tools[tool.function] = tool
            # An approval is for one tool alone, so nothing that could need one stands in for another.
            if not tool.guarded and not tool.resume:
                self._stand_ins[f"{tool.server}/{tool.name}"] = tool

    def definitions(self, provider: Provider, names: Iterable[str] | None = None) -> list[Json]:
        """The `tools` of a request to that provider."""
        chosen = list(self.tools if names is None else names)
        if provider not in get_args(Provider):
            raise ValueError(f"The provider is one of {get_args(Provider)}, not {provider!r}.")
        if unknown := [name for name in chosen if name not in self.tools]:
            raise ValueError(f"There is no tool named {unknown[0]!r}; `names` are as the model sees them.")
        if provider == "openai" and len(chosen) > MAX_TOOLS:
            raise ValueError(f"OpenAI takes {MAX_TOOLS} tools, not {len(chosen)}; choose some with `names`.")
        return [self.tools[name].definition(provider) for name in chosen]

    async def call(
        self, name: str, arguments: Json | str, *, approved: bool = False, origin: Origin | None = None
    ) -> Result:
        """Runs a model's call. Whatever goes wrong is a result, for the model to see."""
        tool, parsed = self.tools.get(name), parse_arguments(arguments) if isinstance(arguments, str) else arguments
        if tool is None:
            return Result(f"There is no tool named {one_line(name, 100)!r}. Use one that is offered.", error=True)
        if parsed is None:
            return Result(f"The arguments are not a JSON object: {cut(str(arguments), 500)}", error=True)
        if tool.guarded and not approved:
            return Result("This call needs approval, and did not run.", error=True)
        origin = origin or Origin()
        result = await observed(tool.run(parsed, origin))
        other = self._stand_ins.get(tool.fallback or "") if result.down else None
        if other is None:
            return result
        note = f"{tool.server} is down, so {tool.fallback} was called in place of {tool.name}."
        result = await observed(other.run(parsed, origin))
        return msgspec.structs.replace(result, text=f"[{note}]\n{result.text}", note=note)


async def observed(work: Awaitable[Result]) -> Result:
    try:
        result = await work
        # A Python tool's lone surrogate, as in a file name that is not UTF-8, could be neither sent nor stored.
        return msgspec.structs.replace(result, text=result.text.encode(errors="replace").decode())
    except BadArgument as error:
        return Result(str(error), error=True)
    except Paused:
        raise
    except Exception as error:
        log.exception("A tool call failed unexpectedly")
        return Result(f"The call failed ({type(error).__name__}). It may have taken effect.", error=True)
