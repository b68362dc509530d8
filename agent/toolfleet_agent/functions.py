"""The user's own Python functions, as tools."""

import asyncio
import importlib
import inspect
import logging
import traceback
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from toolfleet_agent.tools import BadArgument, Origin, Result, Tool
from toolfleet_api.config import Json
from toolfleet_runtime.audit import mask

log = logging.getLogger(__name__)
F = TypeVar("F", bound=Callable[..., Any])
_MARK = "__toolfleet_tool__"


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, name: str | None = None, timeout: float = 60) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, *, name: str | None = None, timeout: float = 60) -> F | Callable[[F], F]:
    """Offers a function to Agents that name its module, with its annotations as schema and its docstring."""

    def mark(function: F) -> F:
        setattr(function, _MARK, (name or function.__name__, timeout))
        return function

    return mark(function) if function else mark


def module_tools(module: str) -> list[Tool]:
    marked = {id(value): value for value in vars(importlib.import_module(module)).values() if _is_marked(value)}
    return [_as_tool(function, *getattr(function, _MARK)) for function in marked.values()]


def _is_marked(value: object) -> bool:
    return callable(value) and isinstance(inspect.getattr_static(value, _MARK, None), tuple)


def _as_tool(function: Callable[..., Any], name: str, timeout: float) -> Tool:
    import pydantic
    import pydantic_core

    # Validating arguments against a function's type calls the function.
    adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(cast(Any, function))

    async def run(arguments: Json, _: Origin) -> Result:
        try:
            async with asyncio.timeout(timeout) as limit:
                value = await asyncio.to_thread(adapter.validate_python, arguments)
                value = await value if inspect.isawaitable(value) else value
        except pydantic.ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise BadArgument(f"Invalid arguments: {'; '.join(faults)}") from None
        except (Exception, SystemExit) as error:
            if limit.expired():
                return Result(f"The tool did not finish within {timeout:g} s. It may still take effect.", error=True)
            log.warning("The tool %s failed: %s", name, mask("".join(traceback.format_exception(error))))
            return Result(mask(f"{type(error).__name__}: {error}"), error=True)
        text = value if isinstance(value, str) else pydantic_core.to_json(value, fallback=str).decode()
        return Result(text.encode(errors="replace").decode())  # such as a file name that is not UTF-8

    return Tool("", name, inspect.getdoc(function) or "", adapter.json_schema(), run, source=function)
