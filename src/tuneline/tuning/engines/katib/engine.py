"""The Katib engine: the search is an Experiment, which Katib carries out."""

import re
from collections.abc import Iterator

from tuneline.errors import InputError
from tuneline.jobs.tracker import Tracker
from tuneline.layout import RunFolder
from tuneline.options import EngineName
from tuneline.params.conditions import conditional
from tuneline.records import PodTemplate
from tuneline.tuning.catalogue import KATIB
from tuneline.tuning.engines.katib.katib_tracker import KatibTracker
from tuneline.tuning.experiment.export import to_experiment
from tuneline.tuning.experiment.lint import Finding, check, normalise
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.experiment.yaml_reader import Document
from tuneline.tuning.search_run import SearchRun

_ARGUMENTS = {"spec.maxTrialCount": "max_trials", "spec.parallelTrialCount": "max_concurrent"}
_WAY_OUT = 'Change that, or use engine="embedded" (--engine embedded), which runs on the same cluster.'


class KatibEngine:
    name: EngineName = "katib"
    default_algorithm = "tpe"
    keeps_names = True
    inherits_environment = False

    def prepare(self, run: SearchRun) -> SearchRun:
        if run.settings.backend != "kubernetes":
            raise InputError(
                "The katib engine runs on a cluster. Add --backend kubernetes, or use --engine embedded."
            )
        _refuse([f"Katib cannot {fault}." for fault in _faults(run)])
        if run.experiment:
            return run
        experiment = to_experiment(run.spec, run.id, run.max_concurrent)
        findings = [each for each in check(normalise(Document(experiment.manifest))) if each.path != "spec"]
        _refuse([_in_pythons_terms(each, run) for each in findings if each.severity == "error"])
        warnings = [*run.warnings, *(_in_pythons_terms(each, run) for each in findings)]
        return run.model_copy(update={"experiment": experiment.manifest, "warnings": warnings})

    def tracker(self, run: SearchRun, folder: RunFolder) -> Tracker:
        return KatibTracker(run, folder)


def _refuse(faults: list[str]) -> None:
    if faults:
        raise InputError("\n".join([*faults, _WAY_OUT]), reason="Unsupported")


def _faults(run: SearchRun) -> Iterator[str]:
    spec, objective = run.spec, run.spec.objective
    if spec.sampler:
        yield f"run a sampler object such as {spec.sampler.name}, only an algorithm of its own, by name"
    elif spec.algorithm not in KATIB:
        yield f"run the algorithm {spec.algorithm}"
    if spec.trial_steps or spec.min_trial_steps:
        yield "pause a trial, as trial_steps needs"
    if spec.max_total_steps:
        yield "count steps, as max_total_steps needs"
    if names := conditional(spec.space):
        yield f"leave a parameter out of some trials, as the condition on {', '.join(names)} asks"
    if spec.other_objectives:
        yield "search for several objectives"
    if spec.constraints:
        yield "apply constraints"
    if spec.warm_start:
        yield "learn from an earlier search, as warm_start asks"
    stated = Experiment(run.experiment).strategies[objective.name] if run.experiment else objective.best
    rescored = run.strategy(objective.name) != stated
    if isinstance(run.work, PodTemplate) and (rescored or run.metric_pattern):
        yield "apply score or metric_pattern to an Experiment's own trial; use metricStrategies or a filter"
    elif rescored and spec.median_stop:
        yield "stop trials early on one value and score them by another, as score and early_stopping ask"


def _in_pythons_terms(finding: Finding, run: SearchRun) -> str:
    """A finding about the exported Experiment, which the user has never seen."""
    if parameter := re.match(r"spec\.parameters\[(\d+)\]", finding.path):
        subject = f"The parameter {list(run.spec.space)[int(parameter[1])]}"
    else:
        subject = _ARGUMENTS.get(finding.path, f"The algorithm {run.spec.algorithm}")
    return f"{subject}: {finding.message}"
