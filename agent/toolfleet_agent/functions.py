"""The user's own Python functions, as tools."""

import asyncio
import contextvars
import functools
import importlib
import inspect
import logging
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast, overload

from toolfleet_agent.providers import thrift
from toolfleet_agent.tools import BadArgument, Origin, Result, Tool
from toolfleet_api.config import Json
from toolfleet_runtime.audit import mask

log = logging.getLogger(__name__)
F = TypeVar("F", bound=Callable[..., Any])
_MARK = "__toolfleet_tool__"
_threads = ThreadPoolExecutor(64, "tool")  # not the loop's few, which tools that hang would use up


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
    thrift.undo()
    marked = {id(value): value for value in vars(importlib.import_module(module)).values() if _is_marked(value)}
    return [_as_tool(function, *getattr(function, _MARK)) for function in marked.values()]


def _is_marked(value: object) -> bool:
    return callable(value) and isinstance(inspect.getattr_static(value, _MARK, None), tuple)


async def _invoke(function: Callable[..., Any], call: Callable[[], Any]) -> Any:
    if inspect.iscoroutinefunction(function):
        return await call()

    def in_thread() -> Any:
        try:
            return call()
        except StopIteration as error:  # a future cannot carry it, and would never be done
            raise RuntimeError("the function raised StopIteration") from error

    value = await asyncio.wrap_future(_threads.submit(contextvars.copy_context().run, in_thread))
    return await value if inspect.isawaitable(value) else value


def _as_tool(function: Callable[..., Any], name: str, timeout: float) -> Tool:
    import pydantic
    import pydantic_core

    @functools.wraps(function)
    def bind(*values: object, **named: object) -> Callable[[], Any]:
        return functools.partial(function, *values, **named)

    # Validating calls `bind`. If it called the function, a ValidationError from its body would look like bad arguments.
    adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(cast(Any, bind))

    async def run(arguments: Json, _: Origin) -> Result:
        try:
            call = adapter.validate_python(arguments)
        except pydantic.ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise BadArgument(f"Invalid arguments: {'; '.join(faults)}") from None
        try:
            async with asyncio.timeout(timeout) as limit:
                value = await _invoke(function, call)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():  # the run, not something that the tool awaited
                raise asyncio.CancelledError from error
            if limit.expired():
                return Result(f"The tool did not finish within {timeout:g} s. It may still take effect.", error=True)
            log.warning("The tool %s failed: %s", name, mask("".join(traceback.format_exception(error))))
            return Result(mask(f"{type(error).__name__}: {error}"), error=True)
        return Result(value if isinstance(value, str) else pydantic_core.to_json(value, fallback=str).decode())

    return Tool("", name, inspect.getdoc(function) or "", adapter.json_schema(), run, source=function)
