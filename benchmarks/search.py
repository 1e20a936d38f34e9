"""Runs the default search and its peers on public learning curves, and prints the ratios."""

import argparse
import sys
from pathlib import Path

import numpy as np
import search_goals
from search_peers import DEFAULTS, GP_SETUPS, LAST_RELEASE, RANDOM, TPE, TPE_SETUPS
from search_plot import draw
from search_proposals import proposal_times
from search_runs import TRAININGS, Runs
from search_tables import OURS, final, row, speed_up, steps_to, table, times, verdict, with_error
from search_tasks import LCBench, TaskSet
from threadpoolctl import threadpool_limits

SPEED_UPS = {
    LCBench: dict.fromkeys(TPE_SETUPS, 4) | dict.fromkeys(GP_SETUPS, 2),
    TaskSet: {DEFAULTS: 2},
}
WHOLE_TRIALS, WORKERS = 50, 8
PARTS = ("peers", "whole", "workers", "proposals", "conditional", "fronts", "warm")


def against_peers(runs, gaussian):
    """Returns each way's regrets. `gaussian` has the runs of Optuna's GP sampler, which is slow."""
    kind, ours = runs.kind, runs.halving()
    peers = {name: runs.peer(name) for name in (RANDOM, LAST_RELEASE, *TPE_SETUPS)}
    peers |= {name: own.peer(name) for name, own in gaussian.items() if own.kind is kind and own.seeds}
    title = f"{kind.__name__}, {len(runs.seeds)} seeds"
    table(title, "Way", "Regret after 5", f"After {TRAININGS}", "Speed-up", "On held-out tasks", "Target")

    def regrets(curves):
        return f"{curves[:, 5 * kind.steps - 1].mean():.3f}", with_error(curves)

    for name, peer in peers.items():
        ratio, targets = speed_up(ours, peer), []
        if least := SPEED_UPS[kind].get(name):
            targets.append(verdict(f"{least}x", ratio >= least))
        if kind is TaskSet and name != RANDOM:
            targets.append(verdict("no worse", final(ours) <= final(peer)))
        # Only the tasks with even numbers were looked at while the search was designed.
        row(name, *regrets(peer), times(ratio), times(speed_up(ours[1::2], peer[1::2])), "; ".join(targets))
    row(OURS, *regrets(ours), "", "", "")
    for name, options in (("nothing saved", {"saves": False}), ("random points", {"algorithm": "random"})):
        variant = runs.halving(**options)
        row(f"{OURS}, {name}", *regrets(variant), "", "", "")
        row("  against Optuna's defaults", "", "", times(speed_up(variant, peers[DEFAULTS])), "", "")
    return {OURS: ours} | peers


def without_steps(sets):
    table(f"No trial_steps, {WHOLE_TRIALS} trials", "Set", OURS, TPE, "Target")
    for runs in sets:
        ours, peer = runs.ours(max_trials=WHOLE_TRIALS), runs.peer(TPE, WHOLE_TRIALS)
        target = "better" if runs.kind is LCBench else "no worse"
        row(
            runs.kind.__name__, with_error(ours), with_error(peer), verdict(target, final(ours) < final(peer))
        )


def with_workers(sets):
    marks = (5, 10, TRAININGS)
    title = f"How much sooner {WORKERS} workers reach the regret that one has after so many trainings"
    table(title, "Set", *map(str, marks), "Target")
    for runs in sets:
        one, steps = runs.halving(), TRAININGS * runs.kind.steps
        # They have twice the budget, so that the clock ends the comparison: at a fifth of the time.
        many = runs.halving(workers=WORKERS, max_total_steps=2 * steps, duration=steps // 5)
        levels = [one.mean(axis=0)[mark * runs.kind.steps - 1] for mark in marks]
        ratios = [steps_to(one, level) / steps_to(many, level) for level in levels]
        row(runs.kind.__name__, *map(times, ratios), verdict(f"6x at {TRAININGS}", ratios[-1] >= 6))


def proposals():
    table("One proposal with 1,000 trials known, in ms of CPU", "Search", "Median", "Slowest", "Target")
    for name, steps in (("With trial_steps", 50), ("Without", None)):
        took = np.array(proposal_times(steps)) * 1000
        row(name, f"{np.median(took):.0f}", f"{took.max():.0f}", verdict("50", took.max() < 50))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds lcbench/ and taskset/")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--goal-seeds", type=int, default=10, help="for conditions and for two objectives")
    parser.add_argument("--lcbench-seeds", type=int, default=5)
    parser.add_argument("--taskset-seeds", type=int, default=10)
    parser.add_argument("--gp-seeds", type=int, nargs=2, default=[5, 1], help="without halving, and with it")
    parser.add_argument("--worker-seeds", type=int, default=8, help="for eight workers, which are slow too")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/tuneline/bench-search")
    parser.add_argument("--plot", type=Path, default=Path("docs/search.svg"))
    args = parser.parse_args()
    for name in ("lcbench/model.onnx", "lcbench/encoding.json", "taskset/curves.npz"):
        if not (args.data / name).is_file():
            sys.exit(f"{args.data / name} is missing. docs/search.md says where the data comes from.")

    def runs_of(kind, seeds):
        return Runs(kind, args.data, range(seeds), args.cache)

    lcbench = runs_of(LCBench, args.lcbench_seeds)
    sets = [lcbench, runs_of(TaskSet, args.taskset_seeds)]
    gaussian = {name: runs_of(LCBench, seeds) for name, seeds in zip(GP_SETUPS, args.gp_seeds, strict=True)}
    parts = {
        "peers": lambda: draw({runs.kind: against_peers(runs, gaussian) for runs in sets}, args.plot),
        "whole": lambda: without_steps(sets),
        "workers": lambda: with_workers([runs_of(runs.kind, args.worker_seeds) for runs in sets]),
        "proposals": proposals,
        "conditional": lambda: search_goals.conditional(range(args.goal_seeds)),
        "fronts": lambda: search_goals.two_objectives(runs_of(LCBench, args.goal_seeds)),
        "warm": lambda: search_goals.warm_starts(lcbench),
    }
    for name in args.parts:
        parts[name]()


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
