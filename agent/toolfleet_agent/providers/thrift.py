"""Keeps the OpenAI SDK's thousand response classes out of memory until something asks for one, as we never do."""

import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from importlib.metadata import distributions
from importlib.util import find_spec, module_from_spec

# Deferring changes the order of the SDK's imports. Any other release is imported whole, which costs only memory.
TESTED = "3.77.0"
_PACKAGES = ("openai.types", "openai.types.chat", "openai.types.responses")
_deferred: dict[str, Callable[[], None]] = {}
_allowed = True


def defer_openai_types() -> None:
    """Call it before the SDK is imported."""
    if _allowed and "openai" not in sys.modules and {sdk.version for sdk in distributions(name="openai")} == {TESTED}:
        for name in _PACKAGES:
            _defer(name)


def undo() -> None:
    """Call it before users' code is imported: a deferred package is not safe to load from several threads."""
    global _allowed
    _allowed = False
    while _deferred:
        next(iter(_deferred.values()))()


def _defer(name: str) -> None:
    """Unlike `importlib.util.LazyLoader`, this lets a submodule load without its package's `__init__`."""
    parent_name, _, child = name.rpartition(".")
    parent = sys.modules.get(parent_name)
    parent_spec = parent.__spec__ if parent else find_spec(parent_name)
    spec = parent_spec and PathFinder.find_spec(name, parent_spec.submodule_search_locations)
    if not spec or not (loader := spec.loader):
        return
    module = sys.modules[name] = module_from_spec(spec)

    def load() -> None:
        del _deferred[name], vars(module)["__getattr__"]
        loader.exec_module(module)

    def look_up(attribute: str) -> object:
        if attribute.startswith("__") and attribute != "__all__":
            raise AttributeError(attribute)
        load()
        return getattr(module, attribute)

    _deferred[name], vars(module)["__getattr__"] = load, look_up
    if parent:
        setattr(parent, child, module)
