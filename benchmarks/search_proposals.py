"""How long a search takes to answer a free worker, late in a long search."""

import time

from search_simulator import Simulation, Trainer, minimizing
from search_tasks import TaskSet

from tuneline.tuning.algorithms.axes import position_of


def _losses(point):
    level = sum((position_of(each, point[name]) - 0.3) ** 2 for name, each in TaskSet.space.items())
    return [level + 1 / step for step in range(1, TaskSet.steps + 1)]


def proposal_times(trial_steps, algorithm="auto", known=1000):
    """The seconds of CPU for each `ask`, while eight workers go on from `known` random trials to 50 more."""
    options = {"trial_steps": trial_steps, "max_total_steps": 10**6}
    search = Simulation(
        minimizing(TaskSet.space, "random", max_trials=known, **options), Trainer(_losses), 0, 8
    )
    search.run()
    search.spec = minimizing(TaskSet.space, algorithm, max_trials=known + 50, **options)
    search.replay()
    ask, took = search.algorithm.ask, []

    def timed():
        began = time.process_time()
        if proposal := ask():
            took.append(time.process_time() - began)
        return proposal

    search.algorithm.ask = timed
    search.run()
    return took[1:]  # The first also reads every curve, which a search that was not replayed has done.
