"""The `sitecustomize` of a task's Pythons, for what must happen before the user's first import.

A command may run any Python, with no tuneline. So this file and `_PARTS` are copied into a package, and
import only the standard library and each other.
"""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path

_PARTS = ("device_guard", "import_hooks", "joining", "nvidia_driver")


def sources() -> dict[str, str]:
    """The files of the package, by their paths."""
    here = Path(__file__)
    files = {"__init__": here, **{name: here.with_name(f"{name}.py") for name in _PARTS}}
    return {f"sitecustomize/{name}.py": path.read_text("utf-8") for name, path in files.items()}


def site_env(folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    """What makes every Python that starts from `env` load the package. It needs a folder of its own."""
    for name, text in sources().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), env.get("PYTHONPATH")]))}


def _load_the_hidden_sitecustomize() -> None:
    sys.path.remove(os.path.dirname(os.path.dirname(__file__)))
    this = sys.modules.pop(__name__)
    for part in _PARTS:
        sys.modules.pop(f"{__name__}.{part}", None)  # A task that starts tasks has two of these packages.
    try:
        importlib.import_module(__name__)
    except ImportError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize":
    importlib.import_module(f"{__name__}.joining").initialize()
    importlib.import_module(f"{__name__}.device_guard").install()
    _load_the_hidden_sitecustomize()
