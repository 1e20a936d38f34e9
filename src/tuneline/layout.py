"""Where a run's records are in the store. `docs/store.md` describes the layout."""

from typing import TypeVar

from tuneline.errors import NotFound
from tuneline.records import Assignment, Attempt, Interim, Measurements, Run, RunStatus
from tuneline.store import Store, safe_name

R = TypeVar("R", bound=Run)


class RunFolder:
    """The keys of one run, and the records under them."""

    def __init__(self, store: Store, run_id: str) -> None:
        self.store = store
        self.id = safe_name(run_id)
        self.prefix = f"runs/{run_id}"
        self.run_key = f"{self.prefix}/run.json"
        self.summary_key = f"{self.prefix}/summary.json"
        self.cancel_key = f"{self.prefix}/cancel.json"
        self.lease_key = f"{self.prefix}/lease.json"
        self.inputs_key = f"{self.prefix}/inputs.json"
        self.arguments_key = f"{self.prefix}/inputs.pkl"
        self.function_key = f"{self.prefix}/function.pkl"
        self.units_prefix = f"{self.prefix}/units"
        self.reopenings_prefix = f"{self.prefix}/reopenings"
        self.retired_prefix = f"{self.prefix}/retired"
        self.cache_prefix = f"{self.prefix}/cache"

    def assignment_key(self, unit: str, number: int) -> str:
        return f"{self.units_prefix}/{unit}/{number:06}.json"

    def task_prefix(self, task: str) -> str:
        return f"{self.prefix}/tasks/{safe_name(task, 'task name')}"

    def checkpoint_prefix(self, task: str) -> str:
        return f"{self.task_prefix(task)}/checkpoint"

    def attempt_prefix(self, task: str, attempt: int) -> str:
        """Below it: `log/`, `outputs/`, `value.pkl`, `error.pkl` and the keys below."""
        return f"{self.task_prefix(task)}/{attempt}"

    def result_key(self, task: str, attempt: int) -> str:
        return f"{self.attempt_prefix(task, attempt)}/result.json"

    def interim_key(self, task: str, attempt: int) -> str:
        return f"{self.attempt_prefix(task, attempt)}/interim.json"

    def answer_key(self, task: str, attempt: int, step: float) -> str:
        return f"{self.attempt_prefix(task, attempt)}/answers/{step}.json"

    def run(self) -> Run:
        return self.run_as(Run)

    def run_as(self, kind: type[R]) -> R:
        if run := kind.read(self.store, self.run_key):
            return run
        raise NotFound(f"No run {self.id!r} is in {self.store.url}. See what is there with: tuneline list")

    def delete(self) -> None:
        # The run's record goes last, so that a delete that is cut short can be repeated.
        for part in ("units", "tasks"):
            self.store.delete_tree(f"{self.prefix}/{part}")
        self.store.delete_tree(self.prefix)

    def summary(self) -> RunStatus | None:
        return RunStatus.read(self.store, self.summary_key)

    def assignment(self, unit: str, number: int) -> Assignment | None:
        return Assignment.read(self.store, self.assignment_key(unit, number))

    def attempt(self, task: str, attempt: int) -> Attempt | None:
        return Attempt.read(self.store, self.result_key(task, attempt))

    def interim(self, task: str, attempt: int) -> Interim | None:
        return Interim.read(self.store, self.interim_key(task, attempt))

    def measurements(self, task: str, attempts: int) -> Measurements:
        """The latest that a task has shown, whether it is running, paused or finished."""
        for number in range(attempts, 0, -1):
            # The result is asked for twice, since committing it removes the interim record.
            found = self.attempt(task, number) or self.interim(task, number) or self.attempt(task, number)
            if found and (found.metrics or number == 1):
                return found
        return Measurements()
