"""Rules for the annotation that holds what Katib has no words for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tuneline.errors import InputError, did_you_mean, nearest
from tuneline.params.conditions import conditional, settled
from tuneline.tuning.experiment.extras import KEYS, conditioned, read_extras, read_option
from tuneline.tuning.experiment.importing import to_spec
from tuneline.tuning.experiment.inactive import without_parameters
from tuneline.tuning.experiment.lint.findings import Finding, Report
from tuneline.tuning.experiment.manifest import EXTRAS, Experiment
from tuneline.tuning.goals import with_goals

_PATH = ("metadata", "annotations", EXTRAS)


def check_extras(report: Report) -> None:
    """It comes last: what the annotation says can be held only against a spec that is sound."""
    experiment = Experiment(report.manifest)
    for key in report.manifest.get("metadata", {}).get("annotations", {}):
        owner, _, word = key.lower().partition("/")
        if key != EXTRAS and owner.startswith("tuneline") and nearest(word, ["search", *KEYS]):
            report.error((*_PATH[:-1], key), f"would have no effect. Say it in the annotation {EXTRAS}.")
    sound = not any(each.severity == "error" and not each.katib_only for each in report.findings)
    if not (stated := _read(report, experiment)):
        return
    report.error(
        _PATH,
        f"Katib would pass over this, and search without its {', '.join(stated)}. Use the embedded engine "
        "(--engine embedded), which runs on a cluster too.",
        katib_only=True,
    )
    options = {}
    for key, value in stated.items():
        with _at(report, key):
            if key not in KEYS:
                hint = did_you_mean(key, KEYS) or f" Use one of: {', '.join(KEYS)}."
                raise InputError(f"is an unknown key.{hint}")
            if key != "when":
                options[key] = read_option(key, value)
            elif not isinstance(value, dict):
                raise InputError("must map parameters to conditions, such as {momentum: {optimizer: sgd}}.")
    if sound and report.is_sound((*_PATH, "when")):
        _check_conditions(report, experiment, stated.get("when", {}))
    if sound and report.is_sound((*_PATH, "when")):
        _check_options(report, experiment, options)


def _read(report: Report, experiment: Experiment) -> dict[str, Any]:
    """Its keys, whose lines the report then knows."""
    origin, start = report.origin, report.origin.line(_PATH)
    # Only a block has lines of its own in the file, and a template may have made that from one line.
    block = start if "\n" in experiment.extras and not (origin.file or "").endswith(".j2") else None
    try:
        document = read_extras(experiment)
    except InputError as error:
        found = Finding.from_error(error, EXTRAS)[0]
        if block and found.line:
            report.origin = replace(origin, lines=origin.lines | {_PATH: block + found.line})
        report.error(_PATH, found.message)
        return {}
    if block:
        lines = {(*_PATH, *path): block + line for path, line in document.origin.lines.items() if path}
        report.origin = replace(origin, lines=origin.lines | lines)
    return dict(document.value)


def _check_conditions(report: Report, experiment: Experiment, conditions: dict[str, Any]) -> None:
    parameters = {name.lstrip("-"): each for name, each in experiment.parameters.items()}
    space = {name: each.dimension for name, each in parameters.items()}
    for written, when in conditions.items():
        with _at(report, "when", written):
            name = written.lstrip("-")
            space = settled(space | {name: conditioned(parameters, name, when)})
    for name in conditional(space) if experiment.trial_kind == "Job" else ():
        with _at(report, "when", name):
            without_parameters(experiment, [name])


def _check_options(report: Report, experiment: Experiment, options: dict[str, Any]) -> None:
    spec = to_spec(experiment)
    with _at(report, "objectives"):
        with_goals(spec, options.get("objectives"), [])
    for index, text in enumerate(options.get("constraints", [])):
        with _at(report, "constraints", index):
            with_goals(spec, None, [text])


@contextmanager
def _at(report: Report, *path: str | int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        report.error((*_PATH, *path), str(error))
