"""Acts on a module as soon as it is imported, so that nothing is imported only to be set up."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_waiting: dict[str, list[Callable[[], object]]] = {}


def after_import(name: str, action: Callable[[], object]) -> None:
    """Act now if the module is loaded, or else when it has run."""
    if name in sys.modules:
        action()
        return
    _waiting.setdefault(name, []).append(action)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def forget_waiting() -> None:
    _waiting.clear()


class _Finder:
    def __init__(self) -> None:
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _waiting or name in self._asking:
            return None
        self._asking.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._asking.remove(name)
        loader: Any = spec and spec.loader
        if loader and not isinstance(loader, type):  # A class would be every built-in module's loader.
            load = loader.exec_module

            def load_and_act(module: ModuleType) -> None:
                load(module)
                for action in _waiting.pop(module.__name__, []):
                    action()

            loader.exec_module = load_and_act
        return spec


_FINDER = _Finder()
