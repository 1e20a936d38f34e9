"""The globals of the project's modules: those that the script changed are set, and the rest are compared."""

import dataclasses
import os
import sys
import zlib
from collections.abc import Iterator
from types import FunctionType
from typing import Any, NamedTuple

_MOST_ENTRIES = 200


class Change(NamedTuple):
    """A global, or an attribute of a class, as the script left it."""

    path: str  # Within its module: `SCALE`, or `Config.epochs`.
    pickled: bytes
    in_place: bool  # The object was changed and not replaced, so whatever holds it must see the change.


def apply(module: str, change: Change, value: Any) -> None:
    *owners, name = change.path.split(".")
    owner = _find(module, owners)
    old = vars(owner).get(name)
    if change.in_place and type(old) is type(value) and type(old) in (dict, list, set):
        old.clear()
        old.extend(value) if isinstance(old, list) else old.update(value)
    elif change.in_place and type(old) is type(value) and _is_record(old):
        vars(old).clear()
        vars(old).update(vars(value))
    else:
        setattr(owner, name, value)


def entries(path: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The numbers, texts and paths in a setting, each with the expression that leads to it."""
    parts: Any
    if value is None or type(value) in (bool, int, float, str) or isinstance(value, os.PathLike):
        yield path, value
        return
    if isinstance(value, dict) and len(value) <= _MOST_ENTRIES:
        parts = [(f"[{key!r}]", each) for key, each in value.items() if type(key) in (str, int)]
    elif isinstance(value, list | tuple) and len(value) <= _MOST_ENTRIES:
        parts = [(f"[{index}]", each) for index, each in enumerate(value)]
    elif _is_record(value):
        parts = [(f".{key}", each) for key, each in vars(value).items()]
    else:
        return
    for suffix, part in parts if depth < 3 else ():
        yield from entries(path + suffix, part, depth + 1)


def checksum(value: object) -> int:
    """Stored in place of the value, which may be a secret."""
    return zlib.crc32(ascii(value).encode()) & 0xFFFFFF


def differences(module: str, expected: dict[str, dict[str, int]], folders: list[str]) -> Iterator[str]:
    """What the import computed otherwise than in the script. A path in one of `folders` is meant to."""
    for path, checksums in expected.items():
        found = dict(entries(path, _find(module, path.split("."))))
        for name, number in checksums.items():
            if name not in found:
                yield f"{module}.{name} is missing"
            elif checksum(found[name]) != number and not any(each in str(found[name]) for each in folders):
                yield f"{module}.{name} is {found[name]!r:.60}"


def _find(module: str, names: list[str]) -> Any:
    found: Any = sys.modules[module]
    for name in names:
        if name.endswith("()"):  # What a cached function gives.
            found = getattr(found, name[:-2], lambda: ...)()
        elif name.startswith("<") and isinstance(found, FunctionType):  # A variable of its closure.
            cells = dict(zip(found.__code__.co_freevars, found.__closure__ or (), strict=True))
            found = getattr(cells.get(name[1:-1]), "cell_contents", ...)
        else:
            found = getattr(found, name, ...)
    return found


def _is_record(value: object) -> bool:
    kind = type(value)
    named = kind.__name__.lower().endswith(("namespace", "config", "cfg", "settings", "options", "params"))
    return (named or dataclasses.is_dataclass(kind)) and kind.__dictoffset__ != 0
