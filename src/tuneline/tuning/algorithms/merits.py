"""How trials compare at one step, by all the objectives and constraints. Lower is better."""

import math

from tuneline.pareto import ranks
from tuneline.tuning.algorithms.history import Trial


def excess(trial: Trial, other_objectives: int, step: float | None = None) -> float:
    """How far it is beyond the constraints, at a step or as it would be scored. What is not known holds."""
    constraints = trial.progress.also[other_objectives:]
    gaps = (each.reading.loss if step is None else each.loss_at(step) for each in constraints)
    return sum(gap for gap in gaps if gap is not None and 0 < gap < math.inf)


def merits(by_loss: dict[Trial, float], step: float, other_objectives: int) -> dict[Trial, tuple[float, ...]]:
    """Feasible trials first, in layers that nothing beats. An objective counts once all have given it."""
    trials, losses = list(by_loss), list(by_loss.values())
    others = ([t.progress.also[n].loss_at(step) for t in trials] for n in range(other_objectives))
    known = [column for column in others if all(map(math.isfinite, column))]
    found = {trial: (excess(trial, other_objectives, step), loss) for trial, loss in by_loss.items()}
    if not known:
        return dict(found)
    vectors = zip(trials, zip(losses, *known, strict=True), strict=True)
    feasible = {trial: vector for trial, vector in vectors if not found[trial][0]}
    places = zip(feasible, ranks(list(feasible.values())), strict=True)
    return {**found, **{trial: (0, *rank, found[trial][1]) for trial, rank in places}}
