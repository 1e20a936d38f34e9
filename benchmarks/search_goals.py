"""The tables for conditional spaces, two objectives and warm starts."""

import random
from functools import partial

import numpy as np
import search_fronts
import search_models
from search_runs import TRAININGS
from search_tables import OURS, final, row, steps_to, table, verdict, with_error
from search_tasks import TASKS


def conditional(seeds):
    title = f"A choice among three models, {search_models.TRIALS} trials, {len(seeds)} seeds: % error"
    table(title, "Data", OURS, "Optuna TPE", "Target")
    for data in search_models.DATA:
        ways = [
            np.array([way(data, seed) for seed in seeds]) for way in (search_models.ours, search_models.tpe)
        ]
        cells = (f"{each.mean():.2f} ± {each.std(ddof=1) / len(seeds) ** 0.5:.2f}" for each in ways)
        row(data, *cells, verdict("no worse", ways[0].mean() <= ways[1].mean()))


def two_objectives(runs):
    def volume(way, task, seed):
        return [search_fronts.hypervolume(task, way(task, seed))]

    title = f"Error against training time on LCBench, {search_fronts.TRIALS} trials, {len(runs.seeds)} seeds"
    table(title, "Way", "Hypervolume", "Target")
    ours = runs.each(partial(volume, search_fronts.ours))
    row(OURS, with_error(ours), "")
    for name, way in search_fronts.PEERS.items():
        peer = runs.each(partial(volume, way))
        row(name, with_error(peer), verdict("no worse", final(ours) >= final(peer)))


def warm_starts(runs):
    title = f"Warm starts on LCBench, {len(runs.seeds)} seeds"
    table(title, "Search", "Start", "Regret after a third", "At the end", "Steps to the cold one's", "Target")
    for name, search in (
        ("Halving", runs.halving),
        ("Whole trials", partial(runs.ours, max_trials=TRAININGS)),
    ):
        _from_each_start(name, search)


def _from_each_start(name, search):
    found, reversed_ = [], []
    cold = search(found=found)
    search(sign=-1, found=reversed_)
    steps = cold.shape[1]

    def other_tasks(run):
        first = run - run % TASKS
        return random.Random(run).sample(found[first:run] + found[run + 1 : first + TASKS], 3)

    def show(start, regrets, target=""):
        share = steps_to(regrets, final(cold)) / steps
        reached = f"{share:.0%}" if share <= 1 else "not reached"
        row(name, start, f"{regrets[:, steps // 3 - 1].mean():.3f}", with_error(regrets), reached, target)

    show("Cold", cold)
    warm = search(earlier=other_tasks)
    show("Three other tasks", warm, verdict("a third", steps_to(warm, final(cold)) <= steps / 3))
    misled = search(earlier=lambda run: [reversed_[run]])
    show("The objective reversed", misled, verdict("within 0.1", final(misled) <= final(cold) + 0.1))
