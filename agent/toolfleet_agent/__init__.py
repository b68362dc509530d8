"""toolfleet's agent, and a small library that gives any model loop the tools of a fleet."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toolfleet_agent.functions import tool
    from toolfleet_agent.library import connect
    from toolfleet_agent.search import SearchIndex
    from toolfleet_agent.toolbox import Toolbox
    from toolfleet_agent.tools import Result

__all__ = ["Result", "SearchIndex", "Toolbox", "connect", "tool"]
_MODULES = {"Result": "tools", "SearchIndex": "search", "Toolbox": "toolbox", "connect": "library", "tool": "functions"}


def __getattr__(name: str) -> object:
    """Each name loads on first use, so that importing the package costs nothing."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
