"""Checks the keyword options that every way of submitting takes."""

import os
import re
from collections.abc import Mapping
from typing import Any

from tuneline.accelerators import parse_accelerator
from tuneline.durations import seconds
from tuneline.errors import InputError, did_you_mean
from tuneline.jobs import host_count
from tuneline.jobs.local.gpus import visible_gpus
from tuneline.records import Objective, TaskOptions
from tuneline.runtime.child.calls import FRAMEWORK_PREFIXES
from tuneline.runtime.reporting import check_metric_name
from tuneline.settings import Settings, checked, load_settings
from tuneline.text import CREDENTIAL_NAME

_SETTINGS = {*Settings.model_fields, "profile"}
_SUBMISSION = {"code_dir", "code", "id", "lease"}
# These describe the submitter's machine, and would be wrong on a cluster's.
_LOCAL_ONLY = ("JAX_PLATFORMS", "JAX_PLATFORM_NAME", "JAX_COMPILATION_CACHE_DIR", "KERAS_HOME")


def task_options(given: Mapping[str, Any]) -> TaskOptions:
    """The options that say how a task runs. Any name that is not an option of some kind is refused."""
    known = {*TaskOptions.model_fields, *_SETTINGS, *_SUBMISSION}
    if unknown := [
        f"Unknown option {name!r}.{did_you_mean(name, known)}" for name in given if name not in known
    ]:
        raise InputError("\n".join(unknown))
    values = {
        name: value for name, value in given.items() if name in TaskOptions.model_fields and value is not None
    }
    if "task_timeout" in values:
        values["task_timeout"] = seconds(values["task_timeout"], "task_timeout")
    for name in {"cpu", "memory"} & values.keys():
        values[name] = str(values[name])
    if isinstance(values.get("env"), Mapping):
        values["env"] = {name: _variable(name, value) for name, value in values["env"].items()}
    options = checked(TaskOptions, values, "option")
    options.spot |= parse_accelerator(options.accelerator).spot
    return options


def resolve_options(given: Mapping[str, Any]) -> tuple[Settings, TaskOptions]:
    options = task_options(given)
    settings = load_settings(**{name: value for name, value in given.items() if name in _SETTINGS})
    left = _LOCAL_ONLY if settings.backend != "local" else ()
    travelling = {
        name: value
        for name, value in sorted(os.environ.items())
        if name.startswith(FRAMEWORK_PREFIXES) and name not in left and not CREDENTIAL_NAME.search(name)
    }
    options.env = travelling | options.env
    return settings, host_count.resolve(options, settings)


def concurrency(limit: int | None, settings: Settings, options: TaskOptions, on_cluster: int = 64) -> int:
    if limit is None and settings.backend != "local":
        return on_cluster
    if limit is None:
        accelerator = parse_accelerator(options.accelerator)
        gpus = len(visible_gpus()) if accelerator.kind == "gpu" else 0
        return max(1, (gpus // accelerator.count if gpus else os.cpu_count() or 1) // options.hosts)
    if type(limit) is not int or limit < 1:
        raise InputError(f"max_concurrent is {limit!r}. Give a whole number from 1.")
    return limit


def _variable(name: Any, value: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[^=\0]+", name) or "\0" in str(value):
        raise InputError(f"env cannot set {name!r}. A name holds no '=', and neither part a NUL.")
    if CREDENTIAL_NAME.search(name):
        raise InputError(
            f"env sets {name}, which looks like a credential, and env is stored. Local tasks inherit your "
            "environment; on a cluster, put it in a Secret and name that in secrets=[...]."
        )
    return str(value)


def objective_of(minimize: str | None, maximize: str | None) -> Objective | None:
    if minimize is not None and maximize is not None:
        raise InputError("Give minimize or maximize, not both.")
    if minimize is not None:
        return Objective(name=check_metric_name(minimize), direction="minimize")
    return None if maximize is None else Objective(name=check_metric_name(maximize), direction="maximize")
