"""The driver's account of a run's tasks. The store's assignments, answers and results rebuild it."""

import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor

from tuneline.jobs.driver.source import Source
from tuneline.jobs.summary import cut_short, measure, sum_up
from tuneline.layout import RunFolder
from tuneline.outcomes import EARLY_STOPPED, PENDING, Outcome, Reason, State
from tuneline.records import (
    Assignment,
    Attempt,
    Interim,
    Marker,
    Measurements,
    Run,
    RunStatus,
    Task,
    TaskStatus,
)

_MAX_LOST = 10  # A task that takes its machine down every time must not be retried for ever.
_MOST_DAMAGE = 10  # Warnings of damaged records.


class Ledger:
    def __init__(self, run: Run, folder: RunFolder, source: Source) -> None:
        self._run, self._folder, self._store, self.source = run, folder, folder.store, source
        self.tasks = {status.index: status for status in source.planned()}
        self._again: deque[Task] = deque()
        self._failures: Counter[int] = Counter()
        self._losses: Counter[int] = Counter()
        self._steps: Counter[int] = Counter()  # Of the attempts that have ended.
        self._forgiven: dict[str, int] = {}
        self._answered: dict[int, tuple[int, float]] = {}  # The attempt and the step of a task's last answer.
        self._paused: dict[int, Attempt] = {}
        self._taken: set[str] = set()  # The names of the trials that an earlier driver started.

    def restore(self) -> tuple[dict[str, list[Task]], int]:
        """Replay the store. Returns the tasks with no result yet, by unit, and the next unit's number."""
        store = self._store
        for reopening in self._folder.reopenings():
            self._forgiven |= reopening.attempts
        keys = [key for key in store.list(self._folder.units_prefix) if key.endswith(".json")]
        with ThreadPoolExecutor(16) as pool:
            assignments = zip(keys, pool.map(self._assignment, keys), strict=True)
            given = [(task, key.split("/")[-2]) for key, each in assignments if each for task in each.tasks]
            given.sort(key=lambda pair: (pair[0].index, pair[0].attempt))
            results = list(pool.map(lambda pair: self._folder.attempt(pair[0].name, pair[0].attempt), given))

        unfinished: dict[str, list[Task]] = {}
        for (task, unit), attempt in zip(given, results, strict=True):
            if self._again and self._again[-1].index == task.index:
                self._again.pop()  # That retry has been assigned already.
            for index in range(len(self.tasks), task.index):
                self._stand_in(index, like=task)
            self.source.adopt(task)
            self.begin(task)
            if attempt:
                self.end(task, attempt)
                continue
            unfinished.setdefault(unit, []).append(task)
            if interim := self._folder.interim(task.name, task.attempt):
                self.source.interrupt(self._measured(task, interim), interim)
                self.source.adopt(task.model_copy(update={"gate": interim.gate}))
        retired = set(store.list(self._folder.retired_prefix))
        for index in [index for index in self._paused if self._retired_key(index) in retired]:
            self._stop_for_good(index)
        if self._run.kind == "experiment":
            self._taken = set(store.children(self._folder.tasks_prefix))
        return unfinished, max((int(key.split("/")[-2][1:]) for key in keys), default=-1) + 1

    def next_task(self) -> Task | None:
        if self._again:
            return self._again.popleft()
        if (task := self.source.ask()) and (known := self.tasks.get(task.index)):
            task.name, task.attempt = known.name, known.attempts + 1
        elif task:
            while task.name in self._taken:  # By a trial whose values are lost. Its result is not this one's.
                task.name += "b"
        return task and self.source.complete(task)

    def begin(self, task: Task) -> None:
        known = TaskStatus(index=task.index, name=task.name, args=task.input.args, params=task.input.params)
        status = self.tasks.setdefault(task.index, known)
        status.attempts, status.outcome, status.finished = task.attempt, PENDING, None
        self._paused.pop(task.index, None)

    def hear(self, task: Task, interim: Interim) -> None:
        """Take in how a running attempt stands, and answer it if it waits."""
        status = self._measured(task, interim)
        if interim.asking is None or self._answered.get(task.index) == (task.attempt, interim.asking):
            return
        self._answered[task.index] = task.attempt, interim.asking
        answer = self.source.answer(status, interim)
        stored = answer.settle(self._store, self._folder.answer_key(task.name, task.attempt, interim.asking))
        if stored is not answer:  # An earlier driver was first, or the runner gave up waiting.
            self.source.adopt(task.model_copy(update={"gate": stored.gate}))

    def end(self, task: Task, attempt: Attempt) -> None:
        """Count an attempt: the task is finished or paused, or goes back in the queue."""
        status = self._measured(task, attempt)
        self._steps[task.index] = status.steps
        status.outcome, status.exit_code, status.events = attempt.outcome, attempt.exit_code, attempt.events
        status.started = (attempt.started or None) if task.attempt == 1 else status.started
        status.seconds += (attempt.finished - attempt.started) * attempt.share
        if attempt.state is State.FAILED and self._deserves_retry(task, attempt):
            status.state = State.PENDING
            retry = task.model_copy(update={"attempt": task.attempt + 1, "gate": attempt.gate or task.gate})
            self.source.interrupt(status, attempt)
            self.source.adopt(retry)
            self._again.append(retry)
            return
        status.finished = attempt.finished
        self.source.tell(status, attempt)
        if status.paused:
            self._paused[task.index] = attempt
        elif status.state is State.FAILED:
            status.log_tail = attempt.log_tail
        if status.state is State.EARLY_STOPPED or (status.state is State.FAILED and task.gate):
            self._store.delete_tree(self._folder.checkpoint_prefix(status.name))

    def retire(self) -> None:
        """Give up the paused tasks that will never go on, and their checkpoints."""
        for index in self.source.retire() if self._paused else ():
            self._retire(index)

    def summary(self) -> RunStatus:
        return self._sum_up(self._in_order(), None)

    def close(self, halt: Outcome | None) -> RunStatus:
        """The final summary, once nothing runs."""
        tasks = self._in_order()
        ending = self.source.conclude(tasks, halt)
        self.retire()  # The other paused trials keep their checkpoints, for a search that is resumed.
        cut_short(self._run, tasks, ending)
        return self._sum_up(tasks, ending)

    def _sum_up(self, tasks: list[TaskStatus], ending: Outcome | None) -> RunStatus:
        status = sum_up(self._run, tasks, ending)
        status.warnings += self._folder.damage[:_MOST_DAMAGE]
        return status

    def _assignment(self, key: str) -> Assignment | None:
        with self._folder.past_damage("What it gave out is given out again, or counts as failed."):
            return Assignment.read(self._store, key)
        return None

    def _stand_in(self, index: int, like: Task) -> None:
        """Count as failed a trial whose assignment is lost, since a search numbers them without gaps."""
        self.source.adopt(like.model_copy(update={"index": index}))
        status = self.tasks[index] = TaskStatus(index=index, name=f"lost-{index}")
        status.outcome = Outcome(State.FAILED, Reason.UNREADABLE, "The record of its parameters is lost.")
        self.source.tell(status, Attempt(state=State.FAILED, started=0, finished=0))

    def _in_order(self) -> list[TaskStatus]:
        return [self.tasks[index] for index in sorted(self.tasks)]

    def _measured(self, task: Task, shown: Measurements) -> TaskStatus:
        status = self.tasks[task.index]
        measure(status, shown, self._run)
        status.steps = self._steps[task.index] + shown.steps
        return status

    def _retired_key(self, index: int) -> str:
        return f"{self._folder.retired_prefix}/{index}.json"

    def _retire(self, index: int) -> None:
        # The marker comes first, so that no later driver resumes a trial whose checkpoint has gone.
        Marker(time=time.time()).create(self._store, self._retired_key(index), durable=True)
        self._stop_for_good(index)

    def _stop_for_good(self, index: int) -> None:
        status = self.tasks[index]
        status.outcome = EARLY_STOPPED
        self.source.tell(status, self._paused.pop(index))
        self._store.delete_tree(self._folder.checkpoint_prefix(status.name))

    def _deserves_retry(self, task: Task, attempt: Attempt) -> bool:
        if attempt.reason is Reason.PREEMPTED or task.attempt <= self._forgiven.get(task.name, 0):
            return True
        if attempt.outcome.hopeless:
            return False
        counter, limit = (
            (self._losses, _MAX_LOST)
            if attempt.outcome.interrupted
            else (self._failures, self._run.options.retries)
        )
        counter[task.index] += 1
        return counter[task.index] <= limit
