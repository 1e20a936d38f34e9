"""A search's handle."""

from typing import Self

from tuneline.durations import Duration
from tuneline.errors import ExperimentFailed, InputError
from tuneline.holds import hold, holding
from tuneline.jobs.handles import Handle, Watcher
from tuneline.jobs.progress import describe_failures, describe_values
from tuneline.options import TuneAsyncOptions, parse
from tuneline.outcomes import Reason
from tuneline.records import State, Task, TaskInput, TaskStatus
from tuneline.tuning import resuming
from tuneline.tuning.result import Result
from tuneline.tuning.search_run import SearchRun


class ExperimentHandle(Handle):
    """A search, on either engine."""

    run: SearchRun

    def wait(self, timeout: Duration | None = None, progress: Watcher | None = None) -> Result:
        """Wait for the end. Unless the search succeeded, raise `ExperimentFailed`, which has the result."""
        status = self.follow(timeout, progress)
        result = Result.of(status, self.folder)
        if status.state is not State.SUCCEEDED:
            message = f"{self.id} is {status.state}. {status.message}\n{describe_failures(status)}"
            error = ExperimentFailed(message.rstrip(), reason=status.reason)
            error.result = result
            raise error
        return result

    def result(self) -> Result:
        """What has been learnt so far, without waiting."""
        return Result.of(self.status(), self.folder)

    @holding()
    def resume(
        self,
        *,
        max_trials: int | None = None,
        max_total_steps: int | None = None,
        max_duration: Duration | None = None,
    ) -> Self:
        """Go on with a search that has ended, in its stored code. The budgets are new totals.

        It returns at once, and is safe to repeat if it was interrupted.
        """
        given = {"max_trials": max_trials, "max_total_steps": max_total_steps, "max_duration": max_duration}
        asked, folder = parse(TuneAsyncOptions, given), self.folder
        if self.run.adopted:
            raise InputError(
                f"tuneline did not make the Experiment {self.id}, and only reads it. If its resumePolicy "
                f"allows, raise its maxTrialCount with: kubectl edit experiments.kubeflow.org {self.id}",
                reason="Unsupported",
            )
        hold(folder.store, self.id)
        final, run = self.status(), folder.current(self.run)
        if not final.state.final:
            raise InputError(
                f"{self.id} is still {final.state}. Wait for it, or cancel it, before resuming.",
                reason="StillRunning",
            )
        run = resuming.record(run, folder, final, asked)
        self.run, self.tracker = run, self._open_tracker(run, folder)
        self.tracker.start(None)
        if (totals := resuming.totals(run, {})) != resuming.totals(run, asked):
            raise InputError(
                f"Another resume of {self.id} came first, and it goes on with "
                f"{describe_values({name: total for name, total in totals.items() if total})}. "
                "Wait for it, or cancel it, and resume again.",
                reason="StillRunning",
            )
        self._started, self._lease = True, None
        self.warn(run.first_status())
        return self

    def _task_of(self, status: TaskStatus) -> Task:
        from tuneline.tuning.engines.own_trials import OwnTrials  # Spares `status` the runner.

        if status.reason is Reason.UNREADABLE:
            raise InputError(f"{status.name} of {self.id} cannot run again. {status.message}")
        task = Task(index=status.index, name=status.name, input=TaskInput(params=status.params))
        local = self.run.settings.backend == "local"
        return OwnTrials(self.run).fill(task) if local and not self.run.has_trainer else task
