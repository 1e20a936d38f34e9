"""Find a pipeline by its name or file, and compile it to KFP's YAML."""

import importlib
import importlib.util
import os
import pkgutil
import re
import sys
import traceback
from contextlib import redirect_stdout
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Unpack

import yaml

from tuneline.errors import InputError, TunelineError, did_you_mean, import_extra
from tuneline.kubeflow.compile.configuration import configure
from tuneline.kubeflow.compile.pipeline_spec import Spec
from tuneline.options import SettingsOptions
from tuneline.settings import Settings, load_settings
from tuneline.text import read_text

__all__ = ["compile_pipeline", "shipped"]

_COMPILED = (".yaml", ".yml", ".json")
_compiling: ContextVar[Settings] = ContextVar("compiling")


def compile_pipeline(
    pipeline: Any, settings: Settings | None = None, **options: Unpack[SettingsOptions]
) -> str:
    """Return the YAML of a pipeline or a component. Equal inputs give equal text; no store is touched.

    `pipeline` is a shipped name, `file.py:name`, a compiled file, or the decorated function. Without
    `settings`, they are resolved from `options`: a `profile`, or any setting such as `image`.
    """
    settings = settings or load_settings(**options)
    if isinstance(pipeline, str | os.PathLike) and os.fspath(pipeline).lower().endswith(_COMPILED):
        spec = Spec(read_text(pipeline), os.fspath(pipeline))
    else:
        token = _compiling.set(settings)
        try:
            spec = _compile(pipeline)
        finally:
            _compiling.reset(token)
    configure(spec, settings)
    return spec.to_yaml()


def current_settings() -> Settings:
    """The settings of the compilation that is loading a pipeline's file, or else the default profile's."""
    return _compiling.get(None) or load_settings()


def is_local(pipeline: Any) -> bool:
    """Whether this is a pipeline to compile, and not the name of one that a server may have."""
    return (
        not isinstance(pipeline, str)
        or bool(re.search(r"\.(py(:.*)?|ya?ml|json)$", pipeline, re.IGNORECASE))
        or pipeline.replace("-", "_") in shipped()
    )


def shipped() -> dict[str, str]:
    """The module of each shipped pipeline and component, by name."""
    packages = {name: importlib.util.find_spec(f"tuneline.{name}") for name in ("pipelines", "components")}
    return {
        module.name: f"tuneline.{package}.{module.name}"
        for package, found in packages.items()
        for module in pkgutil.iter_modules(found.submodule_search_locations if found else [])
        if not module.name.startswith("_")
    }


def _compile(pipeline: Any) -> Spec:
    base = import_extra("kfp.dsl.base_component", "pipelines", "Compiling a pipeline").BaseComponent
    as_dict = importlib.import_module("google.protobuf.json_format").MessageToDict
    loaded = _load(os.fspath(pipeline), base) if isinstance(pipeline, str | os.PathLike) else pipeline
    if not isinstance(loaded, base):
        raise InputError(f"{pipeline!r} is not a pipeline. Decorate the function with @kfp.dsl.pipeline.")
    return Spec(yaml.safe_dump_all([as_dict(loaded.pipeline_spec), as_dict(loaded.platform_spec)]))


def _load(reference: str, base: type) -> Any:
    file, _, name = (reference, "", "") if reference.endswith(".py") else reference.rpartition(":")
    if not file:
        name, known = name.replace("-", "_"), shipped()
        if name not in known:
            raise InputError(
                f"No pipeline is named {reference!r}.{did_you_mean(name, known)} Give file.py:name, "
                f"a compiled .yaml or .json file, or one of: {', '.join(known)}."
            )
        return getattr(importlib.import_module(known[name]), name)

    members = _execute(Path(file))
    components = {key: value for key, value in members.items() if isinstance(value, base)}
    graphs = {key: value for key, value in components.items() if type(value).__name__ == "GraphComponent"}
    name = name or _outermost(graphs or components)
    if name not in members:
        raise InputError(
            f"{reference} is not a pipeline. Write {file}:NAME; "
            f"its pipelines are: {', '.join(graphs) or 'none'}."
        )
    return members[name]


def _outermost(candidates: dict[str, Any]) -> str:
    """The name of the only one that no other calls, or nothing."""
    called = {
        name
        for each in candidates.values()
        for name in each.pipeline_spec.components
        if name != f"comp-{each.name}"
    }
    names = {id(each): key for key, each in candidates.items() if f"comp-{each.name}" not in called}
    return names.popitem()[1] if len(names) == 1 else ""


def _execute(file: Path) -> dict[str, Any]:
    """Run a user's file as Python would, with its folder importable, and return what it defines."""
    path = file.absolute()
    found = importlib.util.spec_from_file_location(f"_tuneline_pipeline_{path.stem}", path)
    if not path.is_file() or not found or not found.loader:
        raise InputError(f"{file} is not a Python file. Give the pipeline as file.py:name.")
    module = sys.modules[found.name] = importlib.util.module_from_spec(found)
    sys.path.insert(0, str(path.parent))
    try:
        with redirect_stdout(sys.stderr):
            found.loader.exec_module(module)
    except TunelineError:
        raise
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        postponed = "annotations" in vars(module) and "schema_title" in str(error)
        fix = " KFP cannot read postponed annotations: remove `from __future__ import annotations`."
        place = f"{file}:{lines[-1]}" if lines else file
        raise InputError(f"{place}: {type(error).__name__}: {error}{fix if postponed else ''}") from error
    finally:
        sys.path.remove(str(path.parent))
    return vars(module)
