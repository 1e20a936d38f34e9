"""The driver's account of a run's tasks. The store's assignments and results are enough to rebuild it."""

from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor

from tuneline.accelerators import usage
from tuneline.jobs.driver.task_sources import Source, Verdict
from tuneline.layout import RunFolder
from tuneline.records import Assignment, Attempt, Reopening, Run, RunStatus, State, Task, TaskStatus

_MAX_LOST = 10  # A task that takes its machine down every time must not be retried for ever.


class Ledger:
    def __init__(self, run: Run, folder: RunFolder, source: Source) -> None:
        self._run, self._folder, self.source = run, folder, source
        self.tasks = {status.index: status for status in source.planned()}
        self._again: deque[Task] = deque()
        self._failures: Counter[int] = Counter()
        self._losses: Counter[int] = Counter()
        self._forgiven: dict[str, int] = {}

    def restore(self) -> tuple[dict[str, list[Task]], int]:
        """Replay the store. Returns the tasks with no result yet, by unit, and the next unit's number."""
        store = self._folder.store
        for key in store.list(self._folder.reopenings_prefix):
            self._forgiven |= (Reopening.read(store, key) or Reopening(attempts={})).attempts
        keys = [key for key in store.list(self._folder.units_prefix) if key.endswith(".json")]
        with ThreadPoolExecutor(16) as pool:
            assignments = zip(keys, pool.map(lambda key: Assignment.read(store, key), keys), strict=True)
            given = [(task, key.split("/")[-2]) for key, each in assignments if each for task in each.tasks]
            given.sort(key=lambda pair: (pair[0].index, pair[0].attempt))
            results = list(pool.map(lambda pair: self._folder.attempt(pair[0].name, pair[0].attempt), given))

        for task, _ in given:
            if task.attempt == 1:
                self.source.restore(task)
        unfinished: dict[str, list[Task]] = {}
        for (task, unit), attempt in zip(given, results, strict=True):
            if self._again and self._again[-1].index == task.index:
                self._again.pop()  # That retry has been assigned already.
            self.begin(task)
            if attempt:
                self.end(task, attempt)
            else:
                unfinished.setdefault(unit, []).append(task)
        return unfinished, max((int(unit[1:]) for _, unit in given), default=-1) + 1

    def next_task(self) -> Task | None:
        return self._again.popleft() if self._again else self.source.ask()

    def begin(self, task: Task) -> None:
        known = TaskStatus(index=task.index, name=task.name, args=task.input.args, params=task.input.params)
        status = self.tasks.setdefault(task.index, known)
        status.attempts, status.state, status.reason, status.message = task.attempt, State.PENDING, None, ""

    def end(self, task: Task, attempt: Attempt) -> None:
        """Count an attempt: the task is finished, or goes back in the queue."""
        status = self.tasks[task.index]
        status.state, status.reason, status.message = attempt.state, attempt.reason, attempt.message
        status.exit_code, status.events = attempt.exit_code, attempt.events
        status.started = attempt.started if task.attempt == 1 else status.started
        status.seconds += (attempt.finished - attempt.started) * attempt.share
        if attempt.state is State.FAILED and self._deserves_retry(task, attempt):
            status.state, status.metrics = State.PENDING, {n: s.value() for n, s in attempt.metrics.items()}
            self._again.append(task.model_copy(update={"attempt": task.attempt + 1}))
            return
        status.finished = attempt.finished
        self.source.tell(task, status, attempt)
        if status.state is State.FAILED:
            status.log_tail = attempt.log_tail

    def summary(self) -> RunStatus:
        status = RunStatus.of(self._run)
        status.tasks = [self.tasks[index] for index in sorted(self.tasks)]
        status.choose_best()
        status.accelerator_hours, status.cost = usage(self._run, sum(task.seconds for task in status.tasks))
        stalled = next((task for task in status.tasks if task.state is State.PENDING and task.reason), None)
        if stalled:
            status.reason, status.message = stalled.reason, stalled.message
        running = any(task.state is State.RUNNING for task in status.tasks)
        if running or (not stalled and any(task.state.final for task in status.tasks)):
            status.state = State.RUNNING
        return status

    def close(self, verdict: Verdict | None) -> RunStatus:
        """The final summary, once nothing runs."""
        for task in self.tasks.values():
            if not task.state.final:
                never_ran = not task.attempts and self._run.kind != "job"
                task.state = State.SKIPPED if never_ran else State.CANCELLED
                task.reason, task.message = (
                    (verdict.reason, verdict.message) if verdict else ("NotStarted", "")
                )
                if verdict and verdict.state is State.FAILED and self._run.kind == "job":
                    task.state = State.FAILED
        status = self.summary()
        end = self.source.conclude(status, verdict)
        status.state, status.reason, status.message = end.state, end.reason, end.message
        return status

    def _deserves_retry(self, task: Task, attempt: Attempt) -> bool:
        if attempt.reason == "Preempted" or task.attempt <= self._forgiven.get(task.name, 0):
            return True
        counter, limit = (
            (self._losses, _MAX_LOST) if attempt.interrupted else (self._failures, self._run.options.retries)
        )
        counter[task.index] += 1
        return counter[task.index] <= limit
