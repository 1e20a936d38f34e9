"""Reading `--trainer` and a values file into a search that can be stored for the Katib UI."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tuneline.errors import InputError
from tuneline.jobs.submission import Submission
from tuneline.jobs.trainers import is_function, split_command
from tuneline.options import RunOptions, SubmitOptions, parse
from tuneline.params.space import listed_value
from tuneline.tuning.announced import unfound
from tuneline.tuning.engines.katib.preflight import check_options
from tuneline.tuning.experiment.load import render
from tuneline.tuning.experiment.sources import shipped
from tuneline.tuning.experiment.values import No, Spelled, plain
from tuneline.tuning.launch import of_experiment
from tuneline.tuning.search_run import SearchRun

_OPTIONS = {"fixed", "score", "metric_pattern", *RunOptions.__annotations__} - {"name", "namespace", "id"}
_PLACEHOLDER = re.compile(r"\w[\w.-]*")


def describe(
    source: str | None, trainer: str, values: Mapping[str, Any], settings: Mapping[str, Any]
) -> Submission:
    """Check all, and store nothing. Those of the `values` that are options of `tune` go to the trainer."""
    source = source or "tpe"
    variables = {name: value for name, value in values.items() if name not in _OPTIONS}
    options = {name: plain(value) for name, value in values.items() if name in _OPTIONS}
    warnings: list[str] = []
    if is_function(trainer) and "fixed" in values:  # A command gets each as it is spelt.
        options["fixed"] = _for_function(values["fixed"], warnings)
    if namespace := variables.get("namespace"):  # Like the file's other settings, it beats the profile's.
        options["namespace"] = str(namespace)
    if gpus := variables.pop("gpus", None):
        options.setdefault("accelerator", f"gpu-anyx{gpus}")
    if any(each.name == source and each.kind == "template" for each in shipped()):
        if "command" in variables:
            raise InputError("--trainer takes the place of command. Give only one of them.")
        variables = {"name": _name_of(trainer), **variables, "command": "true"}
    options |= {name: value for name, value in settings.items() if value is not None}
    if options.get("backend") == "local":
        raise InputError("A template runs on a cluster. Leave out --backend local.")
    options = {"backend": "kubernetes", **options, "engine": "katib"}
    submission = of_experiment(render(source, variables), trainer, parse(SubmitOptions, options))
    assert isinstance(submission.run, SearchRun)
    if odd := [name for name in submission.run.spec.space if not _PLACEHOLDER.fullmatch(name)]:
        raise InputError(f"{odd[0]!r} cannot name a template's parameter. Use letters, digits, _ - and .")
    check_options(submission.run)
    submission.parcel.warnings += warnings + unfound(trainer, Path(options.get("code_dir") or "."))
    return submission


def _for_function(value: Any, warnings: list[str]) -> Any:
    """Type `fixed` values as a searched list's are: 1e-4 is a number, and False is no text."""
    if isinstance(value, Mapping):
        return {str(key): _for_function(each, warnings) for key, each in value.items()}
    if isinstance(value, list):
        return [_for_function(each, warnings) for each in value]
    is_typed = isinstance(value, Spelled) or str(value).lower() in ("true", "false")
    typed = listed_value(str(value)) if is_typed else plain(value)
    if isinstance(typed, str) and isinstance(value, Spelled | No):
        meant = "false" if isinstance(value, No) else float(typed)
        warnings.append(f"In fixed, {typed} is taken as text. Write {meant}, or put it in quotes.")
    return typed


def _name_of(trainer: str) -> str:
    words = [trainer.rpartition(":")[2]] if is_function(trainer) else split_command(trainer)
    word = next((each for each in words if each.endswith((".py", ".sh"))), words[0])
    stem = re.sub(r"[^a-z0-9]+", "-", re.sub(r".*/|\.(py|sh)$", "", word.lower()))
    return re.sub(r"^[^a-z]+", "", stem)[:26].rstrip("-") or "trainer"
