"""Where a task looks for the project's modules. A relative entry is within the snapshot."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")


def function_path(root: Path, cwd: str) -> list[str]:
    ours = _added(sys.path)
    # What the user added from elsewhere still serves on this machine.
    outside = [str(path) for path in ours if not path.is_relative_to(root)]
    return list(dict.fromkeys([*_within(root, [*ours, *_editable()]), cwd, ".", "src", *outside]))


def command_path(root: Path) -> list[str]:
    """What its `PYTHONPATH` starts with: all that is imported from the project wherever Python starts."""
    asked = [Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    is_package = any((root / name).exists() for name in _PROJECT_FILES) or any(root.glob("src/*/__init__.py"))
    layout = [root / "src"] if is_package and _has_src_layout(root) else []
    return _within(root, [*asked, *_added(_in_path_files()), *_editable(), *layout])


def _has_src_layout(project: Path) -> bool:
    return (project / "src").is_dir() and not (project / "src" / "__init__.py").exists()


def _within(root: Path, paths: list[Path]) -> list[str]:
    return list(dict.fromkeys(str(path.relative_to(root)) for path in paths if path.is_relative_to(root)))


def _added(entries: list[str]) -> list[Path]:
    """Those that are not Python's own."""
    paths = [Path(entry).resolve() for entry in entries if not str(entry).endswith(("-packages", ".zip"))]
    prefixes = {Path(prefix, sys.platlibdir).resolve() for prefix in (sys.base_prefix, sys.prefix)}
    return [path for path in paths if not any(map(path.is_relative_to, prefixes))]


def _installed(pattern: str) -> Iterator[Path]:
    return (
        file for entry in sys.path if str(entry).endswith("-packages") for file in Path(entry).glob(pattern)
    )


def _in_path_files() -> list[str]:
    """The folders that `.pth` files add, which is how most editable installs work."""
    lines = (line for file in _installed("*.pth") for line in os.fsdecode(file.read_bytes()).splitlines())
    return [line for line in lines if os.path.isabs(line)]


def _editable() -> list[Path]:
    """Where the packages of editable installs are, for those that use an import hook instead."""
    found = []
    for file in _installed("*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, KeyError):
            origin = json.loads(file.read_bytes())
            if origin["dir_info"]["editable"]:
                project = Path(unquote(urlsplit(origin["url"]).path)).resolve()
                found.append(project / "src" if _has_src_layout(project) else project)
    return found
