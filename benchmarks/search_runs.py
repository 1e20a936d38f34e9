"""One way of searching, run on every task of a set with several seeds."""

from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice, product
from pathlib import Path

import numpy as np
from search_peers import PEERS
from search_simulator import Simulation, Trainer, minimizing
from search_tasks import TASKS, open_task

TRAININGS = 20  # The budget, in whole trainings.


@dataclass
class Runs:
    """Its methods give regrets, with a row for each seed and task, and a column for each step."""

    kind: type
    data: Path
    seeds: range
    cache: Path

    def peer(self, name, trainings=TRAININGS):
        """A peer's losses are kept, as they change only with Optuna."""
        folder = self.cache / f"optuna-{version('optuna')}" / self.kind.__name__ / name / str(trainings)
        folder.mkdir(parents=True, exist_ok=True)

        def run(task, seed):
            if not (file := folder / f"{seed}.npy").exists():
                losses = list(islice(PEERS[name](task, seed), trainings * task.steps))
                np.save(folder / "partial.npy", losses)
                (folder / "partial.npy").replace(file)
            return task.regret(np.load(file))

        return self.each(run)

    def ours(
        self,
        workers=1,
        algorithm="auto",
        saves=True,
        duration=None,
        sign=1,
        earlier=None,
        found=None,
        **options,
    ):
        """With several workers, a column is one step of the clock.

        Each run adds what it learnt to `found`, and is warm-started from `earlier(row)`. A `sign` of -1 seeks
        the worst.
        """
        steps = duration or options.get("max_total_steps") or options["max_trials"] * self.kind.steps

        def run(task, seed):
            spec = minimizing(task.space, algorithm, warm_start=earlier(seed) if earlier else [], **options)
            trainer = Trainer(lambda point: [sign * loss for loss in task.losses(point)], saves=saves)
            ran = Simulation(spec, trainer, seed, workers, duration=steps).run()
            if found is not None:
                found.append(ran.as_earlier(task.space))
            times, _, losses = np.transpose(ran.seen)
            return task.regret(losses)[np.searchsorted(times, np.arange(1, steps + 1), side="right") - 1]

        return self.each(run)

    def halving(self, **options):
        steps = self.kind.steps
        return self.ours(**{"trial_steps": steps, "max_total_steps": TRAININGS * steps} | options)

    def each(self, run):
        # TaskSet's tasks share their rows, so with one seed they would all have the same luck.
        pairs = product(self.seeds, range(TASKS))
        return np.array([run(open_task(self.kind, self.data, n), seed * TASKS + n) for seed, n in pairs])
