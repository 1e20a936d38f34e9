"""The one recorder of attempts: for the runner, for a hand-written trial's pod, and for one that was lost."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from tuneline.credentials import masked
from tuneline.layout import RunFolder
from tuneline.metrics import Metrics
from tuneline.outcomes import EARLY_STOPPED, PAUSED, RUNNING, Decision, Outcome, Reason
from tuneline.printed import LogScanner, Printed
from tuneline.records import Answer, Attempt, Interim, Measurements, Rank, Run, Series, Task
from tuneline.runtime.channel import Reply, Report
from tuneline.runtime.logs import LogWriter
from tuneline.runtime.vitals import HEARTBEAT_SECONDS

ANSWER_PATIENCE = 60.0  # With no driver to answer it, a trial gives its accelerator back.
_CAUGHT = (
    "The trainer caught the SystemExit with which report() pauses or stops a trial, and so was killed at its "
    "next report. Catch Exception instead, or raise it again."
)


class Recorder:
    """Stores an attempt's log and metrics as they come, asks the driver at its gates, and commits its result.

    `saved` says whether the task has a checkpoint, and `ring` wakes the driver. Of several hosts only the one
    that `speaks` stores metrics and asks; the others hear the same answers.
    """

    def __init__(
        self,
        folder: RunFolder,
        run: Run,
        task: Task,
        *,
        saved: Callable[[], bool] = lambda: False,
        ring: Callable[[], None] = lambda: None,
    ) -> None:
        self.task, self.prefix = task, folder.attempt_prefix(task.name, task.attempt)
        self.log = LogWriter(folder.store, self.prefix)
        self.speaks = True
        self.warnings: list[str] = []
        self._folder, self._store, self._saved, self._ring = folder, folder.store, saved, ring
        self._objective = run.objective.name if run.objective else None
        self._others = run.other_metrics
        self._interim_key = folder.interim_key(task.name, task.attempt)
        self._published, self._health = False, RUNNING
        self._numbered: bool | None  # Whether its reports name their steps; None before the first.
        self._earlier, self._was_paused, self._failed = self._carried_over()
        self._start_from(Measurements(metrics=self._earlier, gate=task.gate))

    def take_over(self) -> None:
        """Go on from what another process has stored of this attempt."""
        stored = self._folder.interim(self.task.name, self.task.attempt)
        self._published |= stored is not None
        self._start_from(stored or Measurements(metrics=self._earlier, gate=self.task.gate))

    def scan(self, data: bytes) -> None:
        """Read metrics from a piece of the log, or of a collector's file."""
        self._add_printed(self._scanner.feed(data))

    def finish_scan(self) -> None:
        self._add_printed(self._scanner.finish())

    def add_report(self, report: Report) -> None:
        if report.late:
            self.warnings.append(_CAUGHT)
        if self._failed and report.step is not None:
            self._go_on_from_failure(report.step)
        for name, value in report.values.items():
            self.metrics.add(name, value, Rank.REPORTED, report.time, report.step)
        self._changed = True
        if self._objective in report.values:
            self._numbered = report.step is not None
            self._check_gate(waits=report.waits)

    def add_returned(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self.metrics.add_returned(name, value, time.time())

    def tick(self) -> None:
        """Store what is due, and look for the answer to an open question."""
        self.log.write(b"")
        if self.asking is not None:
            self._listen(self.asking)
        if time.monotonic() >= self._due:
            self._changed |= time.monotonic() >= self._due + HEARTBEAT_SECONDS
            self.publish()

    def show(self, health: Outcome) -> None:
        """Say what is amiss with the running attempt, or that nothing is any more."""
        self._changed |= health != self._health
        self._health = health

    def publish(self) -> None:
        """Store how the attempt stands, if that has changed."""
        if self._changed and self.speaks:
            began = time.monotonic()
            interim = Interim(**self._measurements(), asking=self.asking, time=time.time())
            interim.outcome = self._health
            interim.write(self._store, self._interim_key)
            self._due = began + max(self._store.pace, 20 * (time.monotonic() - began))
            self._changed, self._published = False, True

    @property
    def verdict(self) -> Outcome | None:
        """How the attempt ends, once it has been told to."""
        return {Decision.PAUSE: PAUSED, Decision.STOP: EARLY_STOPPED}.get(self._decision)

    @property
    def reply(self) -> Reply:
        """What `report()` is told: whether to go on, and when to wait next."""
        gate, series = self._gate, self.metrics.objective
        if self.verdict or gate is None:
            return Reply(go_on=self.verdict is None)
        if self._numbered is None or series is None:
            # The first report shows how it counts, and where it has resumed: after a loss, that is anywhere.
            lost = bool(self._earlier) and not self._was_paused
            return Reply(until=None if gate.counted else 0 if lost else gate.step, reports=1)
        if self._numbered and not gate.counted:
            return Reply(until=gate.step)
        return Reply(reports=max(1, math.ceil(gate.step - (series.count if gate.counted else series.step))))

    def commit(self, outcome: Outcome, started: float, **details: Any) -> Attempt:
        """Store the result, with `details` as its other fields. If there is one already, return that."""
        self.log.flush()
        attempt = self.result(outcome, started, **details)
        self._store.sync(*(f"{self.prefix}/{name}" for name in ("log", "outputs", "value.pkl", "error.pkl")))
        key = self._folder.result_key(self.task.name, self.task.attempt)
        attempt = attempt.settle(self._store, key, durable=True)
        self._ring()  # The driver gets on while this attempt is tidied away.
        if self._published:
            self._store.delete(self._interim_key)
        return attempt

    def result(self, outcome: Outcome, started: float, **details: Any) -> Attempt:
        fields: dict[str, Any] = {"finished": time.time(), "log_tail": self.log.tail, **self._measurements()}
        return Attempt(
            state=outcome.state,
            reason=outcome.reason,
            message=outcome.message and masked(outcome.message)[:2000],
            exit_code=outcome.exit_code,
            started=started,
            **fields | details,
        )

    def _start_from(self, known: Measurements) -> None:
        self.metrics = Metrics(self._objective, known.metrics, self._others)
        self.asking: float | None = None
        self._scanner = LogScanner(self.task.collector, self._objective, self._others)
        self._gate, self._checkpoint, self._steps_before = known.gate, known.checkpoint, known.steps
        self._decision = Decision.GO_ON
        self._numbered = None
        self._changed, self._asked_at = False, 0.0
        self._due = time.monotonic() + self._store.pace  # A shorter attempt writes only its result.

    def _measurements(self) -> dict[str, Any]:
        given = {name for name, s in self.metrics.series.items() if s.rank is Rank.REPORTED or s.returned}
        doubts = [doubt for name, own in self._scanner.doubts.items() if name not in given for doubt in own]
        return {
            "metrics": self.metrics.series,
            "steps": self._steps_before + self.metrics.steps,
            "gate": self._gate,
            "checkpoint": self._checkpoint,
            "warnings": [masked(warning) for warning in [*self.warnings, *doubts]],
        }

    def _add_printed(self, found: Iterable[Printed]) -> None:
        now = time.time()
        for each in found:
            self.metrics.add_printed(each, now)
            self._changed = True
            if each.name == self._objective:
                self._check_gate(waits=False)

    def _check_gate(self, *, waits: bool) -> None:
        gate, series = self._gate, self.metrics.objective
        if gate is None or series is None or self.asking is not None or self.verdict:
            return
        if series.rank < Rank.REPORTED and not (gate.printed and series.distance <= gate.distance):
            return
        came_back, self.metrics.came_back_at = self.metrics.came_back_at is not None, None
        reached = (series.count if gate.counted else series.step) >= gate.step
        if reached or (came_back and not gate.counted):
            self._checkpoint = self._look_at_checkpoint(waits, from_scratch=came_back and series.count == 1)
            self.asking, self._asked_at, self._changed = series.step, time.monotonic(), True
            self.publish()
            self._ring()

    def _look_at_checkpoint(self, waits: bool, from_scratch: bool) -> Literal["saved", "missing", "ignored"]:
        if self._checkpoint == "ignored" or (from_scratch and self._was_paused):
            return "ignored"
        return "saved" if waits and self._saved() else "missing"

    def _listen(self, step: float) -> None:
        key = self._folder.answer_key(self.task.name, self.task.attempt, step)
        answer = Answer.read(self._store, key)
        if answer is None and time.monotonic() - self._asked_at > ANSWER_PATIENCE:
            # Median stopping only saves time, but a step beyond any other gate may break the budget.
            free = not self.speaks or self._gate is None or self._gate.counted or self._numbered is None
            answer = Answer(decision=Decision.GO_ON if free else Decision.PAUSE)
            answer = answer.settle(self._store, key) if self.speaks else answer
        if answer:
            self.asking, self._decision, self._gate, self._changed = None, answer.decision, answer.gate, True
            if (series := self.metrics.objective) and series.step > step:
                self._check_gate(waits=False)  # It only prints, and has gone on meanwhile.

    def _carried_over(self) -> tuple[dict[str, Series], bool, dict[str, Series]]:
        """Its metrics at its last pause or pre-emption; whether it paused; those of a later failure."""
        failed: dict[str, Series] | None = None
        for number in range(self.task.attempt - 1, 0, -1):
            if earlier := self._folder.attempt(self.task.name, number):
                if earlier.reason is Reason.PAUSED:
                    return earlier.metrics, True, failed or {}
                if not earlier.outcome.interrupted:
                    failed = failed or earlier.metrics
                elif earlier.metrics and failed is None:
                    return earlier.metrics, False, {}
        return {}, False, failed or {}

    def _go_on_from_failure(self, step: float) -> None:
        """A failed attempt's metrics count only if this one's first step shows that it has resumed."""
        failed, self._failed = self._failed, {}
        if "step" in failed and step > failed["step"].points[0][0]:
            self.metrics = Metrics(self._objective, failed, self._others)


def record_loss(folder: RunFolder, run: Run, task: Task, outcome: Outcome, started: float | None) -> Attempt:
    """Commit an attempt whose runner could not, with what it had stored. A slow runner may still be first."""
    recorder = Recorder(folder, run, task)
    recorder.take_over()
    return recorder.commit(outcome, started or time.time())
