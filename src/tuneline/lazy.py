"""Exports that load on first use."""

from collections.abc import Callable, Mapping
from importlib import import_module


def loader(package: str, homes: Mapping[str, str], modules: str = "") -> Callable[[str], object]:
    """A package's `__getattr__`. `homes` gives each of its modules' names, and `modules` its public modules.

    Both are separated by spaces.
    """

    def load(name: str) -> object:
        if name in modules.split():
            return import_module(f"{package}.{name}")
        for module, names in homes.items():
            if name in names.split():
                return getattr(import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load
