"""`KatibController`: render, submit and follow Katib Experiments, on either engine."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from tuneline.arguments import type_checked
from tuneline.durations import Duration
from tuneline.errors import InputError
from tuneline.jobs.request import check_options
from tuneline.options import RunOptions, SubmitOptions, listing, parse
from tuneline.tuning.engines.choice import open_tracker
from tuneline.tuning.experiment.load import render
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.experiment.protections import for_katib
from tuneline.tuning.experiment_handle import ExperimentHandle
from tuneline.tuning.launch import of_experiment
from tuneline.tuning.lookup import find_run
from tuneline.tuning.result import Result


class KatibController:
    """Its keyword arguments are settings, such as `profile`, `engine`, `namespace` and `poll_interval`."""

    @listing(RunOptions)
    def __init__(self, **settings: Unpack[RunOptions]) -> None:
        self._settings = check_options(settings)

    def render(self, source: Any, /, values: Mapping[str, Any] | None = None, **more: object) -> Experiment:
        """Read and lint a file or a shipped template. A `.j2` file takes variables."""
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"{source!r} is not a source. Give a path, YAML text or a template's name.")
        if not isinstance(values, Mapping | None):
            raise InputError(f"values is {values!r}. Give a dict of the template's variables.")
        return render(source, values, **more)

    @type_checked
    def to_yaml(self, experiment: Experiment) -> str:
        """What `tuneline render` prints, for kubectl or the Katib UI: it has what `submit` fills in."""
        return for_katib(experiment).to_yaml()

    @listing(SubmitOptions)
    def submit(self, experiment: Any, **options: Unpack[SubmitOptions]) -> ExperimentHandle:
        """Start an Experiment: ours, a dict, a file, or a `V1beta1Experiment` from either of Katib's SDKs."""
        options = parse(SubmitOptions, {**self._settings, **options})
        return of_experiment(experiment, None, options).start(ExperimentHandle)

    def attach(self, name: str) -> ExperimentHandle:
        """Open an experiment by id or name, even one that was made in the Katib UI."""
        run, folder = find_run(name, self._settings)
        if run.kind != "experiment":
            raise InputError(f"{name} is a {run.kind}, not an experiment. Use tuneline.attach.")
        return ExperimentHandle(run, folder, open_tracker)

    @type_checked
    def wait(self, experiment: str | ExperimentHandle, timeout: Duration | None = None) -> Result:
        """Wait for an experiment, given its handle or its name."""
        return (self.attach(experiment) if isinstance(experiment, str) else experiment).wait(timeout)
