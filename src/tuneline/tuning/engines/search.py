"""An Experiment as the driver's source of tasks, with Katib's rules for goals, budgets and early stopping."""

from statistics import fmean
from typing import Any

from tuneline.jobs.driver.task_sources import BUDGET_SPENT, Verdict
from tuneline.params import Choice
from tuneline.records import Attempt, Collector, Run, RunStatus, State, StopRule, Task, TaskInput, TaskStatus
from tuneline.runtime.launcher import primary_container
from tuneline.tuning.algorithms.axes import value_at
from tuneline.tuning.algorithms.grid import Point, open_suggester
from tuneline.tuning.experiment.collector import katib_collector
from tuneline.tuning.experiment.manifest import Experiment, shell_argv
from tuneline.tuning.judging import conclude, judge, reached_goal


class Search:
    def __init__(self, run: Run) -> None:
        self.verdict: Verdict | None = None
        self._run, self._experiment = run, Experiment(run.experiment or {})
        self._suggester = open_suggester(self._experiment)
        self._collector = Collector() if run.work else katib_collector(self._experiment)
        self._count = self._failures = 0
        self._ending: Verdict | None = None
        self._early_averages: list[float] = []

    def planned(self) -> list[TaskStatus]:
        return []

    def ask(self) -> Task | None:
        index = self._count
        if self._ending or index == self._experiment.max_trials:
            return None
        if index < len(self._run.initial):
            point, notes = self._point(self._run.initial[index]), dict[str, Any]()
            self._suggester.adopt(index, point, notes)
        elif suggestion := self._suggester.ask(index):
            point, notes = suggestion
        else:
            return None
        self._count += 1
        task = Task(
            index=index,
            name=f"{self._run.id}-{index}",
            input=TaskInput(params={name.lstrip("-"): value for name, value in point.items()}),
            stop_rule=self._stop_rule(),
            collector=self._collector,
            notes=notes,
        )
        if self._run.work is None:
            self._add_job(task, point)
        return task

    def restore(self, task: Task) -> None:
        self._suggester.adopt(task.index, self._point(task.input.params), task.notes)
        self._count = task.index + 1

    def tell(self, task: Task, status: TaskStatus, attempt: Attempt) -> None:
        experiment = self._experiment
        objective = experiment.objective
        judge(status, attempt.metrics, attempt.log_tail, experiment)
        value = None if status.state is State.FAILED else status.metrics[objective.name]
        self._suggester.tell(
            task.index, value if value is None or objective.direction == "minimize" else -value
        )

        self._failures += status.state is State.FAILED
        if status.state is State.SUCCEEDED and (rule := experiment.early_stopping):
            curve = attempt.metrics[objective.name].curve
            if early := [each for step, each in curve if step <= rule["start_step"] and each is not None]:
                self._early_averages.append(fmean(early))
        if reached_goal(status, experiment):
            self._end(Verdict(State.SUCCEEDED, "GoalReached", f"{status.name} reached the goal."))
        elif experiment.max_failed_trials is not None and self._failures >= max(
            experiment.max_failed_trials, 1
        ):
            message = f"{self._failures} failed, which is all that maxFailedTrialCount allows."
            self._end(Verdict(State.FAILED, "TooManyFailures", message))

    def conclude(self, status: RunStatus, verdict: Verdict | None) -> Verdict:
        if self._count == self._experiment.max_trials:
            ending = BUDGET_SPENT
        else:
            ending = Verdict(State.SUCCEEDED, "SearchExhausted", "The algorithm has nothing left to try.")
        return conclude(status, verdict or self._ending or ending)

    def _end(self, verdict: Verdict) -> None:
        self._ending = self._ending or verdict
        if not self._run.finish_running:
            self.verdict = self._ending

    def _point(self, params: dict[str, Any]) -> Point:
        """Parameters under their declared names. One that is left out takes the middle of its range."""
        return {
            name: params.get(name.lstrip("-"), value_at(each, 0 if isinstance(each, Choice) else 0.5))
            for name, each in self._experiment.space.items()
        }

    def _stop_rule(self) -> StopRule | None:
        rule = self._experiment.early_stopping
        if rule is None or len(self._early_averages) < rule["min_trials_required"]:
            return None
        # Despite its name, Katib's medianstop takes the mean.
        return StopRule(step=rule["start_step"], threshold=fmean(self._early_averages))

    def _add_job(self, task: Task, point: Point) -> None:
        experiment = self._experiment
        budget = (
            experiment.algorithm_settings.get("resource_name")
            if experiment.algorithm == "hyperband"
            else None
        )
        texts = {
            name: f"{value:.0f}" if name == budget else experiment.text(name, value)
            for name, value in point.items()
        }
        namespace = self._run.settings.namespace or experiment.namespace or "default"
        task.job, task.container = (
            experiment.fill_trial(texts, task.name, namespace),
            experiment.primary_container,
        )
        container = primary_container(task)
        if "command" in container:
            container["command"] = shell_argv(container["command"], container.pop("args", []))
