"""Calls the user's function, in a child. It imports little, since every fresh child pays for it."""

import functools
import gc
import importlib
import itertools
import json
import os
import pickle
import random
import re
import reprlib
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from tuneline.errors import InputError, TunelineError
from tuneline.runtime.child.draws import state_of
from tuneline.runtime.child.library_settings import Baseline
from tuneline.runtime.child.script import Scene, Script, follow_edits, forget_scene
from tuneline.runtime.reporting import as_number, ended_early

# The variables that decide how JAX and Keras start. They travel with a task.
FRAMEWORK_PREFIXES = ("KERAS_", "JAX_", "XLA_")
SUMMARY_FILE = "call.json"
_CALL_VARIABLE = "TUNELINE_CALL"  # A file that holds the current call, for the processes that it spawns.
_PACKAGE = str(Path(__file__).parents[2]) + os.sep

# What a reused worker keeps from one call to the next.
_own_modules: list[str] = []
_baseline: Baseline | None = None
_loading = False


@dataclass
class Call:
    """A request to a child. It leaves `SUMMARY_FILE`, and `value-N.pkl` or `error.pkl`, in `scratch`."""

    scratch: str
    function: str  # The file that holds the function, or its name, and the fixed parameters.
    arguments: str | None  # The file that holds `(args, kwargs)`; None to bind `params`.
    params: list[dict[str, Any]]  # One entry a task.
    packed: bool
    objective: str | None
    data: dict[str, str]
    env: dict[str, str]
    cwd: str
    sys_path: list[str]
    root: str  # Of the snapshot.
    script: str | None  # The file that holds the `Script`; runs of format 1 have none.
    other_objectives: list[str] = field(default_factory=list)
    index: int = 0
    attempt: int = 1
    reused: bool = False
    preload: list[str] = field(default_factory=list)  # For the fork server, as is `preload_env`.
    preload_env: dict[str, str] = field(default_factory=dict)
    list_imports: bool = False
    list_files: str | None = None  # A folder, to be listed once the function is imported.


def load_target(target: str) -> Any:
    """Import `package.module:name`."""
    module, _, name = target.partition(":")
    try:
        found: Any = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise InputError(
            f"Cannot import {module} for {target}. Put it in the project's folder, or install it."
        ) from None
    for part in name.split("."):
        if not hasattr(found, part):
            raise InputError(f"The module {module} has no {name!r}. Check the name in {target}.")
        found = getattr(found, part)
    return found


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector off what the block imports, which lives as long as the process.

    Collecting takes a fifth of the time that Keras needs to load, and after a fork it copies every page.
    """
    thresholds, loaded = gc.get_threshold(), len(sys.modules)
    gc.set_threshold(0)
    try:
        yield
    finally:
        if len(sys.modules) > loaded:  # Otherwise a reused worker would keep each trial's garbage.
            gc.freeze()
        gc.set_threshold(*thresholds)


def is_loading() -> bool:
    """Whether this is a task that is importing its function's modules."""
    return _loading


def load_helpers() -> dict[str, Any]:
    """In a process that a task has spawned: the script's globals, as the task got them."""
    call: Call = pickle.loads(Path(os.environ[_CALL_VARIABLE]).read_bytes())
    argv, scene = sys.argv, Scene(call.script, call.root, call.data)
    sys.argv = argv
    for path in filter(None, [call.function, call.arguments]):
        scene.load(path)
    scene.finish()
    return {name: value for name, value in vars(scene.main).items() if not name.startswith("__")}


def perform(call: Call) -> int:
    """Run a call and write down how it went. Returns an exit code."""
    _enter(call)
    summary: dict[str, Any] = {}
    code = 0
    try:
        _call(call, summary)
    except BaseException as error:
        # A trial that `report()` ended has done no wrong, and its worker can take the next one.
        code = 0 if ended_early() and isinstance(error, SystemExit) else _record_error(error, call, summary)
    Path(call.scratch, SUMMARY_FILE).write_text(json.dumps(summary))
    return code


def call_here(call: Call, edited: list[str]) -> Any:
    """Run a call in a process that is no child, and goes on afterwards. Its exception is raised."""
    from tuneline.runtime.child.log_setup import set_logging

    _enter(call)
    switches = Baseline()
    try:
        follow_edits(edited)
        _, function, fixed, arguments = _load(call)
        return _values(call, function, fixed, arguments)[0]
    except SystemExit as end:
        if end.code:
            raise
        return None
    finally:
        gc.unfreeze()
        switches.restore()
        set_logging({})
        forget_scene()
        _own_modules.clear()


def rehearse() -> None:
    """Run the plumbing of a call on nothing.

    A forked child copies each page that it first touches. Doing so while it waits spares its task the time.
    """
    import cloudpickle

    from tuneline.params import bind

    call = pickle.loads(pickle.dumps(Call("", "", None, [{}], False, None, {}, {}, "", [], "", None)))
    json.dumps([bind({"value": 0, "objective": "loss"}, _numbers), _numbers(0.0, "loss"), _framework_env()])
    cloudpickle.dumps(Path(call.scratch, SUMMARY_FILE))
    state_of(random.Random(repr(pickle.loads(pickle.dumps(Script())))))


def _enter(call: Call) -> None:
    os.environ.update(call.env | {_CALL_VARIABLE: f"{call.function}.call"})
    os.chdir(call.cwd)
    sys.path[:] = dict.fromkeys([*call.sys_path, *sys.path])


def _call(call: Call, summary: dict[str, Any]) -> None:
    if os.environ.get("TUNELINE_HOST_COUNT", "1") != "1" or os.environ.get("TUNELINE_PATHWAYS"):
        from tuneline.runtime.child.joining import initialize

        initialize()
    at_start = _framework_env() if call.list_imports else {}
    scene, function, fixed, arguments = _load(call)
    after_import, imported = (_framework_env(), list(sys.modules)) if call.list_imports else ({}, [])
    if call.list_files:
        root = Path(call.list_files)
        summary["files"] = [os.path.relpath(path, root) for path in (root, *root.rglob("*"))]

    values = None
    try:
        values = _values(call, function, fixed, arguments)
    except SystemExit as end:
        if end.code:
            raise
        values = [None] * len(call.params)
    finally:
        summary["warnings"] = scene.warnings
        if call.list_imports and (values or ended_early()):
            # What a function imports after changing these variables must not be imported ahead of it.
            modules = list(sys.modules) if _framework_env() == after_import else imported
            summary["imports"] = [name for name in modules if is_installed(sys.modules.get(name))]
            summary["env"] = dict(after_import.items() - at_start.items())
    summary["returned"] = [
        {"numbers": _numbers(value, call.objective), "unclear": _unclear(value, call.objective)}
        for value in (_named(value, call) for value in values)
    ]
    for position, value in enumerate(values):
        _pickle(value, Path(call.scratch, f"value-{position}.pkl"))


def _load(call: Call) -> tuple[Scene, Callable[..., Any], dict[str, Any], Any]:
    """The function, its fixed parameters and its arguments, with all around them as the script had it."""
    global _baseline, _loading
    if _baseline:
        _baseline.restore()
    loaded, _loading = len(sys.modules), True
    try:
        with importing():
            scene = Scene(call.script, call.root, call.data)
            scene.main.before_spawning(functools.partial(_leave_for_spawned, call))
            scene.script.draws.before_import()
            function, fixed = scene.load(call.function)
            if isinstance(function, str):
                function = load_target(function)
        arguments = scene.load(call.arguments) if call.arguments else None
        scene.finish()
    finally:
        _loading = False
    if call.reused and not _baseline:
        _baseline = Baseline()
    added = list(itertools.islice(reversed(sys.modules), max(0, len(sys.modules) - loaded)))
    _own_modules.extend(name for name in reversed(added) if is_own(sys.modules[name]))
    modules = [scene.main, *filter(None, map(sys.modules.get, _own_modules))]
    scene.script.draws.before_call(call.index, call.attempt, map(vars, modules))
    return scene, function, fixed, arguments


def _leave_for_spawned(call: Call) -> None:
    Path(os.environ[_CALL_VARIABLE]).write_bytes(pickle.dumps(call))


def _values(call: Call, function: Callable[..., Any], fixed: dict[str, Any], arguments: Any) -> list[Any]:
    """What the function returns for each task."""
    if arguments:
        args, kwargs = arguments
        return [function(*args, **kwargs)]
    if call.packed:
        from tuneline.runtime.child.packing import run_packed

        return run_packed(function, fixed, call.params)
    from tuneline.params import bind

    return [function(**bind(fixed | call.params[0], function))]


def is_installed(module: object) -> bool:
    """Whether a module is Python's, tuneline's or an installed package's, and not the project's own."""
    attributes = getattr(module, "__dict__", {})
    path = attributes.get("__file__") or ""
    return attributes.get("__name__") != "__main__" and (
        "-packages/" in path
        or path.startswith(os.path.dirname(os.__file__) + os.sep)
        or str(attributes.get("__name__")).partition(".")[0] == "tuneline"
    )


def is_own(module: object) -> bool:
    """Whether a module is Python source of the user's."""
    if type(module) is not ModuleType:  # A lazy one would load at a glance.
        return False
    return str(vars(module).get("__file__")).endswith(".py") and not is_installed(module)


def _framework_env() -> dict[str, str]:
    return {
        name: value for name, value in os.environ.items() if name.startswith((*FRAMEWORK_PREFIXES, "CUDA_"))
    }


def _named(value: Any, call: Call) -> Any:
    """A number for each of several objectives, in their order, stands for a dict of them."""
    names = [call.objective, *call.other_objectives]
    in_order = isinstance(value, list | tuple) and len(value) == len(names) > 1
    if in_order and hasattr(value, "_asdict") and set(names) == set(value._fields):
        return value._asdict()
    return dict(zip(names, value, strict=True)) if in_order else value


def _numbers(value: Any, objective: str | None) -> dict[str, float]:
    named = value if isinstance(value, Mapping) else {objective: value}
    numbers = {name: as_number(entry) for name, entry in named.items() if isinstance(name, str)}
    return {name: number for name, number in numbers.items() if number is not None}


def _unclear(value: Any, objective: str | None) -> str | None:
    """The value in words, if it looks like the objective without being one number. A model does not."""
    meant = value.get(objective) if isinstance(value, Mapping) else value
    if objective is None or as_number(meant) is not None:
        return None
    if isinstance(meant, list | tuple):
        numeric = any(as_number(entry) is not None or isinstance(entry, Mapping) for entry in meant)
    elif isinstance(meant, str):
        numeric = bool(re.fullmatch(r"\s*[-+]?\.?\d[\d.eE+-]*\s*", meant))
    else:
        numeric = hasattr(meant, "__float__")  # An array.
    return reprlib.repr(value) if numeric else None


def _pickle(value: Any, path: Path) -> None:
    import cloudpickle

    try:
        with path.open("wb") as file:
            cloudpickle.dump(value, file)
    except (TypeError, pickle.PicklingError) as error:
        path.unlink()
        raise InputError(
            f"The function's value cannot be sent back: {error}. Return plain data, and save the rest in "
            "TUNELINE_OUTPUT_DIR."
        ) from None


def _record_error(error: BaseException, call: Call, summary: dict[str, Any]) -> int:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        frames = frames.tb_next
    summary["traceback"] = "".join(traceback.format_exception(type(error), error, frames))
    summary["message"] = (
        str(error) if isinstance(error, TunelineError) else f"{type(error).__name__}: {error}"
    )
    sys.stdout.flush()
    print(summary["traceback"], end="", file=sys.stderr, flush=True)
    if isinstance(error, Exception):
        from tuneline.runtime.child.raised import pickled_error

        if data := pickled_error(error):
            Path(call.scratch, "error.pkl").write_bytes(data)
        else:
            summary["message"] += " (the exception itself could not be pickled)"
    return error.code if isinstance(error, SystemExit) and isinstance(error.code, int) and error.code else 1
