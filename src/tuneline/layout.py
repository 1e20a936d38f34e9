"""Where a run's records are in the store. `docs/store.md` describes the layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from tuneline.damage import is_damage, what_is_damaged
from tuneline.errors import NotFound, SetupError
from tuneline.files import warn
from tuneline.outcomes import CANCELLED, Reason, State
from tuneline.records import Assignment, Attempt, Interim, Marker, Measurements, Reopening, Run, RunStatus
from tuneline.records.summaries import SummaryReader, SummaryWriter
from tuneline.store import Store, safe_name

R = TypeVar("R", bound=Run)


class RunFolder:
    """The keys of one run, and the records under them."""

    ROOT = "runs"

    def __init__(self, store: Store, run_id: str) -> None:
        self.store = store
        self.id = safe_name(run_id)
        self.prefix = f"{self.ROOT}/{run_id}"
        self.run_key = f"{self.prefix}/run.json"
        self.claim_key = f"{self.prefix}/claim.json"
        self.summary_key = f"{self.prefix}/summary.json"
        self.pages_prefix = f"{self.prefix}/pages"
        self.cancel_key = f"{self.prefix}/cancel.json"
        self.lease_key = f"{self.prefix}/lease.json"
        self.inputs_key = f"{self.prefix}/inputs.json"
        self.arguments_key = f"{self.prefix}/inputs.pkl"
        self.function_key = f"{self.prefix}/function.pkl"
        self.script_key = f"{self.prefix}/script.pkl"
        self.tasks_prefix = f"{self.prefix}/tasks"
        self.units_prefix = f"{self.prefix}/units"
        self.reopenings_prefix = f"{self.prefix}/reopenings"
        self.retired_prefix = f"{self.prefix}/retired"
        self.cache_prefix = f"{self.prefix}/cache"
        self.damage: list[str] = []
        """A sentence for each damaged record that was passed over."""

    def assignment_key(self, unit: str, number: int) -> str:
        return f"{self.units_prefix}/{unit}/{number:06}.json"

    def reopening_key(self, number: int) -> str:
        """The first is number 1."""
        return f"{self.reopenings_prefix}/{number - 1:06}.json"

    def task_prefix(self, task: str) -> str:
        return f"{self.tasks_prefix}/{safe_name(task, 'task name')}"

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

    def was_begun(self) -> bool:
        """Whether a submission has stored anything here, even if its record is missing or damaged."""
        keys = self.claim_key, self.function_key, self.inputs_key, self.summary_key, self.run_key
        return any(map(self.store.exists, keys))

    def delete(self) -> None:
        # The run's record goes last, so that a delete that is cut short can be repeated.
        for prefix in (self.units_prefix, self.tasks_prefix):
            self.store.delete_tree(prefix)
        for key in (
            self.summary_key,
            self.cancel_key,
            self.function_key,
            self.arguments_key,
            self.inputs_key,
        ):
            self.store.delete(key)
        self.store.delete_tree(self.prefix)

    def summary(self) -> RunStatus | None:
        return self.summary_reader().read()

    def summary_reader(self) -> SummaryReader:
        return SummaryReader(self.store, self.summary_key, self.pages_prefix)

    def summary_writer(self) -> SummaryWriter:
        return SummaryWriter(self.store, self.summary_key, self.pages_prefix)

    @contextmanager
    def past_damage(self, instead: str) -> Iterator[None]:
        """End the block at a damaged record, and warn of it once, saying what happens `instead`."""
        try:
            yield
        except SetupError as error:
            if not is_damage(error):
                raise
            if (message := f"{what_is_damaged(error)} {instead}") not in self.damage:
                self.damage.append(message)
                warn(message)

    def cancellation(self) -> Marker | None:
        with self.past_damage("The run counts as cancelled."):
            return Marker.read(self.store, self.cancel_key)
        return Marker(time=0, reason=CANCELLED.reason)

    def lease(self) -> Marker | None:
        with self.past_damage("The run has no lease until it is renewed."):
            return Marker.read(self.store, self.lease_key)
        return None

    def reopenings(self) -> list[Reopening]:
        found = []
        for key in self.store.list(self.reopenings_prefix):
            with self.past_damage("Remove it, and call retry_failed or resume again."):
                found.append(Reopening.read(self.store, key))
        return list(filter(None, found))

    def current(self, run: R) -> R:
        """The run as it is now: a search that has been resumed has other limits."""
        reopenings = self.reopenings() if run.kind == "experiment" else []
        return run.after(reopenings[-1]) if reopenings and reopenings[-1].number > run.resumes else run

    def assignment(self, unit: str, number: int) -> Assignment | None:
        return Assignment.read(self.store, self.assignment_key(unit, number))

    def attempt(self, task: str, attempt: int) -> Attempt | None:
        with self.past_damage("That attempt counts as lost."):
            return Attempt.read(self.store, self.result_key(task, attempt))
        message = f"The result of attempt {attempt} is damaged."
        return Attempt(state=State.FAILED, reason=Reason.LOST, message=message, started=0, finished=0)

    def interim(self, task: str, attempt: int) -> Interim | None:
        with self.past_damage("It is passed over."):
            return Interim.read(self.store, self.interim_key(task, attempt))
        return None

    def measurements(self, task: str, attempts: int) -> Measurements:
        """The latest that a task has shown, whether it is running, paused or finished."""
        for number in range(attempts, 0, -1):
            # The result is asked for twice, since committing it removes the interim record.
            found = self.attempt(task, number) or self.interim(task, number) or self.attempt(task, number)
            if found and (found.metrics or number == 1):
                return found
        return Measurements()
