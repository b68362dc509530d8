"""Keeps the OpenAI SDK's thousand response classes out of memory until something asks for one, as we never do."""

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec

_PACKAGES = ("openai.types", "openai.types.chat", "openai.types.responses")


def defer_openai_types() -> None:
    """Call it before the SDK is imported. It only changes when these packages run, so users' own tools can use them."""
    if "openai" not in sys.modules:
        for name in _PACKAGES:
            _defer(name)


def _defer(name: str) -> None:
    """Unlike `importlib.util.LazyLoader`, this lets a submodule load without its package's `__init__`."""
    parent_name, _, child = name.rpartition(".")
    parent = sys.modules.get(parent_name)
    parent_spec = parent.__spec__ if parent else find_spec(parent_name)
    spec = parent_spec and PathFinder.find_spec(name, parent_spec.submodule_search_locations)
    if not spec or not (loader := spec.loader):
        return
    module = sys.modules[name] = module_from_spec(spec)

    def load(attribute: str) -> object:
        if attribute.startswith("__") and attribute != "__all__":
            raise AttributeError(attribute)
        del vars(module)["__getattr__"]
        loader.exec_module(module)
        return getattr(module, attribute)

    vars(module)["__getattr__"] = load
    if parent:
        setattr(parent, child, module)
