"""The trials of a hand-written Experiment, as tasks of the embedded engine."""

from tuneline.records import Task
from tuneline.runtime.launcher import primary_container
from tuneline.tuning.experiment.collector import katib_collector
from tuneline.tuning.experiment.manifest import Experiment, shell_argv
from tuneline.tuning.experiment.protections import without_wait
from tuneline.tuning.search_run import SearchRun


class OwnTrials:
    def __init__(self, run: SearchRun) -> None:
        self._experiment = without_wait(Experiment(run.experiment or {}))
        collector = katib_collector(self._experiment)
        names = list(dict.fromkeys([*collector.names, *run.other_metrics]))
        self._collector = collector.model_copy(update={"pattern": run.metric_pattern, "names": names})
        self._namespace = run.settings.namespace or self._experiment.namespace or "default"
        self._resource = run.spec.settings.get("resource_name")  # Hyperband sets it, whatever is declared.

    def fill(self, task: Task) -> Task:
        """Give a task the Experiment's Job with its values, as Katib would run it."""
        experiment, params, texts = self._experiment, task.input.params, {}
        if inactive := {name.lstrip("-") for name in experiment.space} - params.keys():
            from tuneline.tuning.experiment.inactive import without_parameters  # YAML, which few need.

            experiment = without_parameters(experiment, inactive)
        for declared in experiment.space:
            if (name := declared.lstrip("-")) in params:
                value = params[name]
                texts[declared] = f"{value:.0f}" if name == self._resource else experiment.text(name, value)
        task.job = experiment.fill_trial(texts, task.name, self._namespace)
        task.container, task.collector = experiment.primary_container, self._collector
        container = primary_container(task)
        if "command" in container:
            container["command"] = shell_argv(container["command"], container.pop("args", []))
        return task
