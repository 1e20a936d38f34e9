"""The embedded engine: tuneline's own driver and algorithms, on a laptop or on a cluster."""

import json
from collections.abc import Iterator
from typing import Any

from tuneline.errors import InputError
from tuneline.jobs.driver.driver_tracker import DriverTracker
from tuneline.jobs.driver.source import Source
from tuneline.jobs.tracker import Tracker
from tuneline.layout import RunFolder
from tuneline.options import EngineName
from tuneline.records import Function, PodTemplate
from tuneline.tuning.catalogue import EMBEDDED
from tuneline.tuning.experiment.collector import metrics_file
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.search_run import SearchRun


class EmbeddedEngine:
    name: EngineName = "embedded"
    default_algorithm = "auto"
    keeps_names = False
    inherits_environment = True

    def prepare(self, run: SearchRun) -> SearchRun:
        from tuneline.tuning.algorithms import registry  # Spares `status` the algorithms.
        from tuneline.tuning.algorithms.optuna_rehearsal import rehearse

        own_trial = Experiment(run.experiment or {}) if isinstance(run.work, PodTemplate) else None
        if faults := [*_search_faults(run), *(_trial_faults(run, own_trial) if own_trial else ())]:
            raise InputError(
                "\n".join(f"The embedded engine cannot run {fault}." for fault in faults)
                + "\nChange that, or run it on a cluster with --engine katib.",
                reason="Unsupported",
            )
        if faults := [*registry.faults(run.spec), *_pack_faults(run)]:
            raise InputError("\n".join(faults))
        notices = registry.notices(run.spec) + (rehearse(run.spec) if run.spec.sampler else [])
        run = run.model_copy(update={"warnings": [*run.warnings, *notices]})
        return _fit_locally(run, own_trial) if own_trial and run.settings.backend == "local" else run

    def tracker(self, run: SearchRun, folder: RunFolder) -> Tracker:
        def open_source() -> Source:
            from tuneline.tuning.engines.search import Search  # Spares `status` the runner.

            return Search(folder.current(run))

        return DriverTracker(run, folder, open_source)


def _fit_locally(run: SearchRun, experiment: Experiment) -> SearchRun:
    """Do for a hand-written trial what its pod would have done."""
    container, changes = _container(experiment), dict[str, Any]()
    gpus = str(container.get("resources", {}).get("limits", {}).get("nvidia.com/gpu", ""))
    if gpus in ("1", "2", "4", "8") and run.options.accelerator == "cpu":
        # Locally only the count matters.
        changes["options"] = run.options.model_copy(update={"accelerator": f"gpu-l4x{gpus}"})
    path = metrics_file(experiment)
    if path and json.dumps(path)[1:-1] not in json.dumps(container) and run.max_concurrent > 1:
        warning = f"Trials run one at a time, since all write to {path}. Pass it as an argument to lift this."
        changes |= {"max_concurrent": 1, "warnings": [*run.warnings, warning]}
    return run.model_copy(update=changes)


def _search_faults(run: SearchRun) -> Iterator[str]:
    spec = run.spec
    if not spec.space:
        yield f"neural architecture search (NAS, {spec.algorithm})"
    elif spec.algorithm not in EMBEDDED and not spec.sampler:
        yield f"the algorithm {spec.algorithm}; it has {', '.join(EMBEDDED)}"
    if (estimator := spec.settings.get("base_estimator", "GP")) != "GP":
        yield f"bayesianoptimization with base_estimator {estimator}; it has GP"


def _pack_faults(run: SearchRun) -> Iterator[str]:
    spec = run.spec
    if run.options.pack > 1 and not isinstance(run.work, Function):
        yield "pack needs a pure JAX function as the trainer. Leave it out for a command."
    if run.options.pack > 1 and (spec.median_stop or spec.trial_steps or spec.max_total_steps):
        yield (
            "A pack of trials is one program, so none can stop early. "
            "Leave out pack; or else early_stopping, trial_steps and max_total_steps."
        )


def _trial_faults(run: SearchRun, experiment: Experiment) -> Iterator[str]:
    local = run.settings.backend == "local"
    if experiment.trial_kind != "Job":
        kind = experiment.trial_kind
        yield f"trials of kind {kind}; it runs Jobs" if kind else "a trial template that is in a ConfigMap"
    elif local and not _container(experiment).get("command"):
        yield "a container with no command, since there is no image here to take one from"
    if experiment.collector_kind not in (("StdOut", "File") if local else ("StdOut",)):
        yield f"the {experiment.collector_kind} metrics collector" + ("" if local else " on a cluster")
    if run.options.hosts > 1:
        yield "a hand-written trial on several hosts"


def _container(experiment: Experiment) -> dict[str, Any]:
    containers = experiment.spec["trialTemplate"]["trialSpec"]["spec"]["template"]["spec"]["containers"]
    return dict(next(each for each in containers if each["name"] == experiment.primary_container))
