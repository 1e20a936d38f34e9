"""`KatibController`: render, submit and follow Katib Experiments, on either engine."""

from collections.abc import Mapping
from typing import Any

from tuneline.durations import Duration
from tuneline.errors import InputError
from tuneline.jobs.request import task_options
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.launch import launch
from tuneline.tuning.lookup import find_run, open_tracker
from tuneline.tuning.result import ExperimentHandle, Result


class KatibController:
    """Its keyword arguments are settings, such as `profile`, `engine`, `namespace` and `poll_interval`."""

    def __init__(self, **settings: Any) -> None:
        task_options(settings)
        self._settings = {name: value for name, value in settings.items() if value is not None}

    def render(self, source: Any, /, values: Mapping[str, Any] | None = None, **more: Any) -> Experiment:
        """Read and lint a file or a shipped template. A `.j2` file takes variables."""
        from tuneline.tuning.experiment.load import render

        return render(source, values, **more)

    def submit(self, experiment: Any, **options: Any) -> ExperimentHandle:
        """Start an Experiment: ours, a dict, a file, or a `V1beta1Experiment` from either of Katib's SDKs.

        Options are `max_duration`, `task_timeout`, `initial`, `finish_running`, `id` and any setting.
        """
        return launch(experiment, **self._settings | options)

    def attach(self, name: str) -> ExperimentHandle:
        """Open an experiment by id or name, even one that was made in the Katib UI."""
        run, folder = find_run(name, self._settings)
        if run.kind != "experiment":
            raise InputError(f"{name} is a {run.kind}, not an experiment. Use tuneline.attach.")
        return ExperimentHandle(run, folder, open_tracker)

    def wait(self, experiment: str | ExperimentHandle, timeout: Duration | None = None) -> Result:
        """Wait for an experiment, given its handle or its name."""
        return (self.attach(experiment) if isinstance(experiment, str) else experiment).wait(timeout)
