"""From a file, a template, a dict or an SDK's object to an Experiment."""

import os
from collections.abc import Mapping
from typing import Any

from tuneline.errors import InputError
from tuneline.files import warn
from tuneline.tuning.experiment.lint import Finding, Report, check, normalise, raise_errors
from tuneline.tuning.experiment.lint.shape import normalise_trial
from tuneline.tuning.experiment.manifest import API_VERSION, FORM_CONTAINER, Experiment
from tuneline.tuning.experiment.protections import protect_trial
from tuneline.tuning.experiment.sources import Source, load, shipped, title
from tuneline.tuning.experiment.values import plain
from tuneline.tuning.experiment.yaml_reader import Document, Origin
from tuneline.tuning.experiment.yaml_writer import dump

__all__ = ["as_experiment", "lint_source", "linted", "render", "render_all", "render_trial_templates"]


def render(source: Source, /, values: Mapping[str, Any] | None = None, **more: object) -> Experiment:
    """Read the one Experiment of a file, standard input (`-`), YAML text or a shipped template.

    Raises `InputError` if a variable is missing or unused, or the result lacks an Experiment's shape.
    Whether its search makes sense is checked when it is submitted, and by `lint_source`.
    """
    experiments = render_all(source, values, **more)
    if len(experiments) > 1:
        names = ", ".join(experiment.name for experiment in experiments)
        raise InputError(
            f"{title(source)} holds {len(experiments)} Experiments: {names}. Give each a file of its own."
        )
    return experiments[0]


def render_all(
    source: Source, /, values: Mapping[str, Any] | None = None, **more: object
) -> list[Experiment]:
    """Like `render`, for a source that may hold several Experiments."""
    return _experiments(_read(source, {**(values or {}), **more}))


def lint_source(
    source: Source, values: Mapping[str, Any] | None = None, engine: str | None = None
) -> list[Finding]:
    """Every fault and warning of a source. One that cannot be read at all gives a single error."""
    try:
        return _findings(_read(source, values or {}), engine)
    except InputError as error:
        return Finding.from_error(error, title(source))


def as_experiment(source: Any, engine: str | None = None) -> Experiment:
    """Like `linted`, logging the warnings."""
    experiment, warnings = linted(source, engine)
    for warning in warnings:
        warn(str(warning))
    return experiment


def linted(source: Any, engine: str | None = None) -> tuple[Experiment, list[str]]:
    """Normalise and lint an Experiment, a dict, whatever `render` reads, or an SDK's `V1beta1Experiment`.

    Gives the warnings too, or raises `InputError` with all the errors. With `engine="embedded"`, what
    would trouble only Katib does not stand in the way.
    """
    if isinstance(source, str | os.PathLike):
        source = render(source)
    if isinstance(source, Experiment):
        document = Document(plain(source.manifest), source.origin or Origin())
    elif isinstance(source, Mapping):
        document = Document(plain(source))
    elif type(source).__name__ == "V1beta1Experiment":
        stated = {key: value for key, value in plain(source).items() if value is not None}
        document = Document({"apiVersion": API_VERSION, "kind": "Experiment"} | stated)
    else:
        raise InputError(
            f"A {type(source).__name__} is not an Experiment. Give a path, a dict or an Experiment."
        )

    report = normalise(document)
    findings = check(report, engine)
    raise_errors(findings)
    return Experiment(report.manifest, report.origin), list(map(str, findings))


def render_trial_templates(image: str | None = None) -> dict[str, str]:
    """The shipped trial templates as YAML, by the file name under which the Katib UI offers them."""
    values = {"image": image} if image else {}
    trials = {each.name: normalise_trial(each.load(values)[0]) for each in shipped() if each.kind == "trial"}
    for trial in trials.values():
        protect_trial(trial, FORM_CONTAINER)
    return {f"{name}.yaml": dump(trial) for name, trial in trials.items()}


def _read(source: Source, values: Mapping[str, Any]) -> list[Report]:
    return [normalise(each) for each in read_objects(source, values) if not is_another_kind(each.value)]


def read_objects(source: Source, values: Mapping[str, Any]) -> list[Document]:
    """The objects of a source, of which at least one must be an Experiment."""
    documents = [item for document in load(source, values) for item in _items(document)]
    if all(is_another_kind(document.value) for document in documents):
        found = ", ".join(str(document.value["kind"]) for document in documents)
        raise InputError(f"{title(source)} holds no Experiment{found and ', only: '}{found}. Check the path.")
    return documents


def _items(document: Document) -> list[Document]:
    """Open the List that `kubectl get` prints."""
    match document.value:
        case {"kind": "List" | "ExperimentList", "items": list(items)}:
            return [Document(item, document.origin.below("items", n)) for n, item in enumerate(items)]
    return [document]


def is_another_kind(value: Any) -> bool:
    match value:
        case {"spec": {"objective": _} | {"trialTemplate": _}} | {"kind": "Experiment" | "StudyJob"}:
            return False
    return isinstance(value, dict) and "kind" in value and "apiVersion" in value


def _experiments(reports: list[Report]) -> list[Experiment]:
    if any(report.failed for report in reports):
        raise_errors(_findings(reports, "embedded"))  # Which engine will run them is not known yet.
    return [Experiment(report.manifest, report.origin) for report in reports]


def _findings(reports: list[Report], engine: str | None = None) -> list[Finding]:
    return [finding for report in reports for finding in check(report, engine)]
