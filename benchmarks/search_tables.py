"""Ratios of regret curves, and the Markdown tables that show them."""

import math

import numpy as np
from search_tasks import TASKS

OURS = "tuneline"


def steps_to(regrets, level):
    """Until the mean regret is at most `level`."""
    reached = np.flatnonzero(regrets.mean(axis=0) <= level)
    return reached[0] + 1 if len(reached) else math.inf


def speed_up(ours, peer):
    return peer.shape[1] / steps_to(ours, final(peer))


def final(regrets):
    return regrets[:, -1].mean()


def with_error(regrets):
    """The final regret, and its standard error over seeds."""
    by_task = regrets[:, -1].reshape(-1, TASKS)
    if len(by_task) == 1:
        return f"{final(regrets):.3f} (1 seed)"
    return f"{final(regrets):.3f} ± {math.sqrt(by_task.var(axis=0, ddof=1).mean() / by_task.size):.3f}"


def times(ratio):
    return f"{ratio:.1f}x" if ratio else "not reached"


def verdict(target, met):
    return f"{target}: {'met' if met else 'MISSED'}"


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def table(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")
