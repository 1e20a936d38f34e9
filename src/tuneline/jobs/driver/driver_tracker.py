"""A client's view of a run that the driver carries out: it reads the store, and revives the driver."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from tuneline.damage import is_damage, what_is_damaged
from tuneline.errors import SetupError, StoreError
from tuneline.files import warn
from tuneline.jobs.backends import open_backend
from tuneline.jobs.base import Backend
from tuneline.jobs.driver.source import Listed, Source, planned_tasks
from tuneline.jobs.local import environment
from tuneline.jobs.summary import sum_up
from tuneline.layout import RunFolder
from tuneline.outcomes import CANCELLED, LAPSED, PENDING, RUNNING, Outcome, Reason
from tuneline.records import Inputs, Marker, Reopening, Run, RunStatus, State, TaskStatus
from tuneline.runtime.logs import LogReader

_MAX_REVIVALS = 5  # In a row, with no progress between them.


class DriverTracker:
    def __init__(self, run: Run, folder: RunFolder, open_source: Callable[[], Source] | None = None) -> None:
        """`open_source` gives a search. A client needs one to resume it, or to close it for a dead driver."""
        self._open_source = open_source or (lambda: Listed(run, folder))
        self._run, self._folder, self._store = run, folder, folder.store
        self._logs: dict[str, LogReader] = {}
        self._reader = folder.summary_reader()

    @cached_property
    def _backend(self) -> Backend:
        return open_backend(self._run, self._folder)

    def check(self) -> list[str]:
        return self._backend.check()

    def preview(self) -> list[dict[str, Any]]:
        return self._backend.preview()

    def check_resume(self, reopening: Reopening) -> Reopening | None:
        from tuneline.jobs.driver.ledger import Ledger

        # Only the algorithm knows whether the budget buys anything, so the search is replayed here.
        ledger = Ledger(self._run, self._folder, self._open_source())
        unfinished, _ = ledger.restore()
        if not (unfinished or ledger.next_task()):
            return None
        self._backend.check()
        return reopening.model_copy(update={"environment": self._submit_environment("resumed")})

    def start(self, lease: float | None) -> None:
        status = self._summary()
        if lease:
            self.renew(lease)
        if status.state.final and status.resumes < self._run.resumes:
            self._store.delete(self._folder.cancel_key)
            self._restart(status, keep_lease=bool(lease))
        elif status.reason == LAPSED.reason:
            self._restart(status, keep_lease=bool(lease))
        elif not status.state.final:
            self._backend.start_driver()

    def reopen(self, final: RunStatus) -> None:
        """Give every task that did not succeed a fresh set of retries."""
        attempts = {task.name: task.attempts for task in final.tasks if task.state is not State.SUCCEEDED}
        key = self._folder.reopening_key(len(self._store.list(self._folder.reopenings_prefix)) + 1)
        reopening = Reopening(attempts=attempts, environment=self._submit_environment("retried"))
        reopening.create(self._store, key, durable=True)
        self._store.delete(self._folder.cancel_key)
        self._restart(final, keep_lease=False)

    def status(self) -> RunStatus:
        try:
            status = self._stored()
        except SetupError as error:
            if not is_damage(error):
                raise
            fix = f"Make it again from the tasks' results with: tuneline wait {self._run.id}"
            raise SetupError(f"{what_is_damaged(error)} {fix}", reason=error.reason) from None
        if status.state.final:
            return status
        with suppress(
            SetupError
        ):  # The store is enough to answer, on a machine that cannot reach the cluster.
            driver = self._backend.driver_state()
            return _with_driver(self._summary(), driver)
        return status

    def updates(self) -> Generator[RunStatus, None, None]:
        local = self._run.settings.backend == "local"
        pause, between_checks = (0.02 if self._store.folder else 0.3), (0.5 if local else 2.0)
        driver: Outcome | None = RUNNING
        last, next_check, revivals = None, 0.0, 0
        while not (status := self._summary()).state.final:
            due = time.monotonic() >= next_check
            if due:
                next_check = time.monotonic() + between_checks
                revivals = revivals if status is last else 0
                driver = self._probe()
                if (driver is None or driver.state is not State.RUNNING) and not self._summary().state.final:
                    revivals += driver is None
                    driver = self._mend(driver, revivals)
            if due or status is not last:
                last = status
                yield _with_driver(status, driver)
            time.sleep(pause * (1 + len(status.tasks) / 200) ** 0.5)
        yield status

    def log(self, task: TaskStatus) -> Iterator[str]:
        return self._logs.setdefault(task.name, LogReader(self._folder, task.name)).read(task.attempts)

    def renew(self, lease: float) -> None:
        Marker(time=time.time() + lease).write(self._store, self._folder.lease_key)

    def cancel(self) -> None:
        if not self._summary().state.final:
            self._request_end(CANCELLED.reason, CANCELLED.message)

    def clean(self) -> None:
        final = False
        with self._folder.past_damage("It goes with its run."):
            final = self._stored().state.final
        # Once nothing runs, a cluster that is gone must not block deleting.
        with suppress(*[SetupError] if final else []):
            self._backend.clean()

    def _summary(self) -> RunStatus:
        with self._folder.past_damage("It is made again from the tasks' results."):
            return self._stored()
        return self._planned

    def _stored(self) -> RunStatus:
        if status := self._reader.read():
            return status
        if not self._store.exists(self._folder.run_key):
            self._folder.run()  # It has been deleted, and this says so.
        return self._planned

    @cached_property
    def _planned(self) -> RunStatus:
        return sum_up(self._run, planned_tasks(Inputs.read(self._store, self._folder.inputs_key)))

    def _probe(self) -> Outcome | None:
        try:
            return self._backend.driver_state()
        except SetupError as error:  # The work may well be going on, and the store will tell.
            return Outcome.of_error(error, State.RUNNING)

    def _mend(self, driver: Outcome | None, revivals: int) -> Outcome | None:
        """Deal with a driver that is not running: end the run if it never will, or start another."""
        if driver and driver.state is State.FAILED:
            self._request_end(driver.reason or Reason.DRIVER_FAILED, driver.message)
        if self._store.exists(self._folder.cancel_key):
            self._backend.clean()
            if not self._summary().state.final:
                from tuneline.jobs.driver.loop import Driver  # Spares `status` the runner.
                from tuneline.jobs.driver.observers import Announcer

                run, folder = self._folder.current(self._run), self._folder
                Driver(run, folder, self._open_source(), None, [Announcer(run, folder)]).drive()
        elif driver is None:
            if revivals > _MAX_REVIVALS:
                raise SetupError(
                    f"The driver of {self._run.id} keeps dying. Mend the cause, and go on with: "
                    f"tuneline wait {self._run.id}\n{self._backend.driver_log()}".rstrip(),
                    reason="DriverFailed",
                )
            try:
                self._backend.start_driver()
            except StoreError:
                raise
            except SetupError as error:
                return Outcome.of_error(error, State.PENDING)
        return driver or RUNNING

    def _request_end(self, reason: Reason | None, message: str) -> None:
        request = Marker(time=time.time(), reason=reason, message=message)
        request.create(self._store, self._folder.cancel_key, durable=True)

    def _submit_environment(self, verb: str) -> dict[str, str] | None:
        marks = environment.marks(self._run) if self._run.settings.backend == "local" else None
        earlier = environment.submitted_marks(self._run, self._folder)
        if changes := environment.differences(earlier or {}, marks or {}):
            warn(f"{self._run.id} is {verb} in this process's environment: {', '.join(changes)}.")
        return marks

    def _restart(self, final: RunStatus, *, keep_lease: bool) -> None:
        self._backend.clean()  # The last driver may not have left yet.
        if not keep_lease:
            self._store.delete(self._folder.lease_key)
        if self._run.kind == "experiment":  # Its trials stay in view until the driver has replayed them.
            trials = [trial.model_copy() for trial in final.tasks]
            for trial in (trial for trial in trials if trial.state is State.CANCELLED):
                trial.outcome = PENDING
            self._folder.summary_writer().write(sum_up(self._run, trials))
        else:
            self._store.delete(self._folder.summary_key)
        self._backend.start_driver()


def _with_driver(status: RunStatus, driver: Outcome | None) -> RunStatus:
    """The status, saying so if it is the driver that is stuck."""
    if driver is None:
        message = f"Its driver is not running. Start another with: tuneline wait {status.id}"
        driver = Outcome(State.PENDING, Reason.DRIVER_STOPPED, message)
    if status.state.final or not driver.reason:
        return status
    state = status.state if driver.state is State.RUNNING else State.PENDING
    return status.model_copy(update={"state": state, "reason": driver.reason, "message": driver.message})
