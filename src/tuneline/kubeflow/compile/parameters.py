"""Turn what a user gives for a pipeline's inputs into the parameters of a run."""

import json
import logging
import math
import os
import re
from collections.abc import Mapping
from dataclasses import fields
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tuneline.accelerators import parse_accelerator
from tuneline.durations import seconds
from tuneline.errors import InputError, did_you_mean
from tuneline.jobs.data import Data
from tuneline.jobs.request import check_options
from tuneline.jobs.snapshot import upload_snapshot
from tuneline.jobs.trainers import is_function, split_command
from tuneline.kubeflow.compile.experiment_input import is_file, on_one_line, read_experiment
from tuneline.kubeflow.compile.pipeline_spec import Spec, Use
from tuneline.kubeflow.compile.resume_input import search_to_resume
from tuneline.kubeflow.compile.search_inputs import SearchInputs
from tuneline.kubeflow.escaping import protect, restore
from tuneline.models import check_rule
from tuneline.params import bind, decode, encode
from tuneline.settings import Settings
from tuneline.store import Store, safe_name
from tuneline.text import read_text
from tuneline.tuning.experiment.manifest import Experiment

__all__ = ["PROGRAMS", "prepare"]

_EXACT_INTEGERS = 2**53  # KFP holds every number as a double.
_KINDS: dict[str, tuple[type, str]] = {
    "NUMBER_INTEGER": (int, "a whole number below 2**53"),
    "NUMBER_DOUBLE": (float, "a finite number"),
    "BOOLEAN": (bool, "true or false"),
    "LIST": (list, "a JSON list"),
    "STRUCT": (dict, "a JSON object"),
    "STRING": (str, "text"),
}
_JSON_OBJECTS = ("params", "fixed", "overrides", "initial", "options", "scores")
_STEPS = ("trial_steps", "min_trial_steps", "max_total_steps")
_COUNTS = ("max_trials", "max_concurrent", "hosts", "min_hosts", *_STEPS)
PROGRAMS = ("trainer", "evaluator", "command")
_MACRO = re.compile(
    r"\[\[(RunUUID|Index|(Scheduled|Current)Time(\..*?)?)\]\]|\{\{\$\.(scheduled|current)Time.*?\}\}"
)


def prepare(
    spec_yaml: str,
    values: Mapping[str, Any],
    settings: Settings,
    code_dir: str | os.PathLike[str] | None = None,
    *,
    recurring: bool = False,
    partial: bool = False,
) -> dict[str, Any]:
    """Check and type `values`, which may be `--set` text, and make what they name reachable by the steps.

    An Experiment file is read into its parameter, local data is uploaded for a KFP server, and `code` gets a
    snapshot of `code_dir` if the steps need one. A `recurring` run is given no copy of data, but its place.
    With `partial`, these are defaults for KFP's form: some may be missing, and an Experiment is on one line.
    """
    spec = Spec(spec_yaml)
    given = _typed(spec, values, partial)
    defaults = {name: each["defaultValue"] for name, each in spec.inputs.items() if "defaultValue" in each}
    uses = spec.uses()
    readers = {name: [use for use in uses if use.input == name] for name in spec.inputs}
    roles = {name: {use.name for use in found if use.component} for name, found in readers.items()}
    texts = {name: value for name, value in (defaults | given).items() if isinstance(value, str)}

    if recurring:
        _refuse_macros(defaults | given, "a schedule")
    elif not settings.kfp_host:
        unescaped = {use.input for use in uses if not use.component}
        _refuse_macros({name: value for name, value in given.items() if name in unescaped}, "a local run")
    for name, value in given.items():
        for use in readers[name]:
            if use.component and value != "":
                _check(use, name, value)
                if (
                    use.name in (*PROGRAMS, "source")
                    and settings.backend == "local"
                    and not settings.kfp_host
                ):
                    _check_importable(name, value, Path(code_dir or "."))
    engines = _check_searches(uses, defaults | given, settings)
    for name, text in texts.items():
        if text and "experiment" in roles[name]:
            texts[name] = _experiment(text, engines.get(name, settings), partial)
    sources = {name: text for name, text in texts.items() if "source" in roles[name]}
    paths = {name: path for name, text in sources.items() if (path := _local_data(name, text))}
    texts |= {name: _reachable(name, path, settings, recurring) for name, path in paths.items()}
    empty = [name for name in spec.inputs if "code" in roles[name] and not (name in given or texts.get(name))]
    if empty and (code_dir is not None or _needs_code(uses, texts)):
        unsent = [*paths.values(), *([Path(settings.env_file)] if settings.env_file else [])]
        code = upload_snapshot(Store.open(settings), code_dir or ".", unsent, settings.include)
        texts |= dict.fromkeys(empty, code)

    for name, text in texts.items():
        if all(use.component for use in readers[name]):
            text = protect(text)
        elif settings.kfp_host and protect(text) != text and name in given:
            logging.getLogger("tuneline").warning(
                "KFP may rewrite $$, $(NAME), {{name}} or [[Name]] in %s on its way to a step of your own. "
                "To keep them, send JSON from tuneline.params.encode.",
                name,
            )
        if name in given or text != defaults.get(name):
            given[name] = text
    return given


def _refuse_macros(values: Mapping[str, Any], place: str) -> None:
    """A server expands these for a single run, but not for a schedule that holds its own pipeline."""
    for name, value in values.items():
        if macro := _MACRO.search(value if isinstance(value, str) else json.dumps(value)):
            raise InputError(
                f"{name} holds {macro[0]}, which {place} would hand on as text. In the pipeline, give the "
                "step dsl.PIPELINE_JOB_SCHEDULE_TIME_UTC_PLACEHOLDER or dsl.PIPELINE_JOB_ID_PLACEHOLDER."
            )


def _typed(spec: Spec, values: Mapping[str, Any], partial: bool) -> dict[str, Any]:
    typed, faults = {}, []
    spelt = {name if name in spec.inputs else name.replace("-", "_"): value for name, value in values.items()}
    for name, value in spelt.items():
        if name not in spec.inputs:
            known = did_you_mean(name, spec.inputs) or f" It takes: {', '.join(spec.inputs) or 'none'}."
            faults.append(f"{spec.name} has no parameter {name!r}.{known}")
        elif value is not None:
            try:
                typed[name] = _convert(name, value, spec.inputs[name].get("parameterType", "STRING"))
            except InputError as error:
                faults.append(str(error))
    faults += [
        f"The parameter {name} is {value!r}. Give one of: {', '.join(map(str, choices))}."
        for name, value in typed.items()
        if value not in (choices := spec.inputs[name].get("literals", [value]))
    ]
    faults += [
        f"{spec.name} needs the parameter {name!r}. Give it with --set {name}=VALUE."
        for name, each in spec.inputs.items()
        if spelt.get(name) is None and not (partial or each.get("isOptional") or "defaultValue" in each)
    ]
    artifacts = spec.pipeline["root"].get("inputDefinitions", {}).get("artifacts", {})
    faults += [
        f"{spec.name} takes the artifact {name!r}, which only another step can give. Call it from a pipeline."
        for name, each in artifacts.items()
        if not each.get("isOptional")
    ]
    if faults:
        raise InputError("\n".join(faults))
    return typed


def _convert(name: str, value: Any, parameter_type: str) -> Any:
    kind, wanted = _KINDS[parameter_type]
    if kind is str:
        return _text(value)

    def parameter(it: kind) -> None: ...  # type: ignore[valid-type]

    try:
        if kind in (list, dict):
            converted = decode(value if isinstance(value, str) else json.dumps(value))
        else:
            converted = bind({"it": value}, parameter)["it"]
    except (InputError, TypeError):
        converted = None
    if (
        not isinstance(converted, kind)
        or (kind is int and abs(converted) > _EXACT_INTEGERS)  # type: ignore[arg-type]
        or (kind is float and not math.isfinite(converted))  # type: ignore[arg-type]
    ):
        raise InputError(f"The parameter {name} is {str(value)[:200]!r}. Give {wanted}.")
    return converted


def _text(value: Any) -> str:
    match value:
        case Experiment():
            return value.to_yaml()
        case Data():
            return value.source
        case str() | os.PathLike():
            return os.fsdecode(value)
        case int() | float() if not isinstance(value, bool):
            return str(value)  # From the command line, this is the spelling that was typed: 3.10.
    return encode(value)


def _check(use: Use, name: str, value: Any) -> None:
    """Refuse now what a step would refuse, perhaps after hours of tuning."""
    if use.name in _JSON_OBJECTS:
        value = _convert(name, value, "STRUCT")
    match use.name:
        case "options":
            check_options(value)
        case "accelerator":
            parse_accelerator(value)
        case "max_duration" | "timeout":
            seconds(value, name)
        case counted if counted in _COUNTS and value < 0:
            raise InputError(f"{name} is {value}. Give a positive number, or 0 for the default.")
        case "direction" | "margin":
            check_rule(**{use.name: value})
        case "name" if use.component != "experiment_result":
            safe_name(value, "model name")
        case "trainer" | "evaluator" | "command" if not is_function(value):
            split_command(value)


def _check_searches(uses: list[Use], values: Mapping[str, Any], profile: Settings) -> dict[str, Settings]:
    """Refuse what an engine cannot do. Returns the settings of each parameter that holds an Experiment."""
    found, shaping = {}, {"options", *(each.name for each in fields(SearchInputs))}
    for step in {use.step: None for use in uses if use.component == "tune"}:
        own = {use.name: use for use in uses if use.step == step and use.name in shaping}
        given = {name: _known_value(use, values) for name, use in own.items()}
        known = {name: value for name, value in given.items() if value is not None}
        options = _convert("options", known.pop("options", "") or "{}", "STRUCT")
        search = SearchInputs(known.pop("experiment", ""), **known)
        settings = search.settings(profile, options)
        if search.resume and None not in given.values():
            search_to_resume(search, search.read(settings) if search.experiment else None, settings)
        elif search.experiment and None not in given.values():
            search.check(settings)
        if parameter := own["experiment"].input:
            found[parameter] = settings
    return found


def _known_value(use: Use, values: Mapping[str, Any]) -> Any:
    """None if only the run can tell, as when another step gives it."""
    if not use.constant:
        return values.get(use.input or "")
    value = use.constant["constant"]
    return value if not isinstance(value, str) else None if "{{$" in value else restore(value)


def _check_importable(name: str, program: str, project: Path) -> None:
    """Look for a function's module without running any of it."""
    if is_function(program) and not os.path.exists(program):
        package = program.partition(":")[0].partition(".")[0]
        if not (
            find_spec(package)
            or PathFinder.find_spec(package, [str(project.absolute() / part) for part in ("", "src")])
        ):
            raise InputError(
                f"{name} is {program}, but no module {package} is installed or in {project.absolute()}. "
                "Check the name, or give --code-dir."
            )


def _experiment(text: str, settings: Settings, one_line: bool) -> str:
    """Lint an Experiment now. A file's content travels, and a shipped one's name."""
    experiment = read_experiment(text, settings)
    if one_line and (is_file(text) or "\n" in text):
        return on_one_line(experiment)
    if not is_file(text):
        return text
    return experiment.to_yaml() if text.lower().endswith(".j2") else read_text(text).rstrip() + "\n"


def _local_data(name: str, source: str) -> Path | None:
    """The path that a source names, or None for a function or a bucket."""
    if not source:
        raise InputError(f"{name} is empty. Give a path, a bucket URL or a module:function.")
    path = None if is_function(source) and not os.path.exists(source) else Data(source).path
    return path and Path(os.path.abspath(path))


def _reachable(name: str, path: Path, settings: Settings, recurring: bool) -> str:
    if not settings.kfp_host or (settings.store_claim and path.is_relative_to(settings.store)):
        return str(path)
    if recurring:
        raise InputError(
            f"{name} is {path}, on this machine, where a scheduled run cannot see new data. "
            "Give a bucket URL, or a module:function that fetches it."
        )
    store = Store.open(settings)
    stored = Data(path).reference(store)
    return store.uri("/".join(filter(None, (stored.source, stored.file))))


def _needs_code(uses: list[Use], texts: Mapping[str, str]) -> bool:
    """Whether some step runs code that is not tuneline's own."""

    def text_of(use: Use) -> str | None:
        return restore(str(use.constant["constant"])) if use.constant else texts.get(use.input or "")

    ours = [use for use in uses if use.component]
    programs = [text_of(use) for use in ours if use.name in PROGRAMS]
    programs += [text for use in ours if use.name == "source" and is_function(text := text_of(use) or "")]
    trainerless = sum(use.component == "tune" and use.name == "experiment" for use in ours) > sum(
        use.component == "tune" and use.name == "trainer" and text_of(use) != "" for use in ours
    )
    shipped = ("tuneline.", "python3 -m tuneline.")
    return trainerless or any(text is None or (text and not text.startswith(shipped)) for text in programs)
