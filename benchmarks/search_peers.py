"""The searches that tuneline is compared with. Each yields the loss of every step that it runs."""

import math
import statistics
import warnings
from functools import partial

import optuna
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.pruners import HyperbandPruner, MedianPruner, NopPruner, SuccessiveHalvingPruner
from optuna.samplers import GPSampler, RandomSampler, TPESampler
from optuna.trial import TrialState

from tuneline import Int
from tuneline.tuning.algorithms.axes import point_at

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", module="optuna|search_peers")


def _best(losses):
    return min(filter(math.isfinite, losses), default=math.inf)


def distributions_of(space):
    return {
        name: (IntDistribution if isinstance(each, Int) else FloatDistribution)(each.low, each.high, each.log)
        for name, each in space.items()
    }


def _optuna(sampler, pruner, task, seed):
    pruner = pruner(max_resource=task.steps) if pruner is HyperbandPruner else pruner()
    # Hyperband draws its brackets from the study's name.
    study = optuna.create_study(study_name=str(seed), sampler=sampler(seed=seed), pruner=pruner)
    while True:
        trial = study.ask(distributions_of(task.space))
        losses = task.losses(trial.params)
        for step, loss in enumerate(losses, 1):
            yield loss
            if not isinstance(pruner, NopPruner):
                trial.report(loss, step)
                if step < task.steps and trial.should_prune():
                    study.tell(trial, state=TrialState.PRUNED)
                    break
        else:
            study.tell(trial, _best(losses))


def _last_release(task, seed, start_step=4, min_trials=3):
    """What 866fbb8 did with `early_stopping=True`: TPE, and a stop for those behind the mean."""
    study = optuna.create_study(sampler=TPESampler(seed=seed, multivariate=False, constant_liar=True))
    distributions, means = {name: FloatDistribution(0, 1) for name in task.space}, []
    while True:
        trial = study.ask(distributions)
        losses = task.losses(point_at(task.space, trial.params.values()))
        early = list(filter(math.isfinite, losses[:start_step]))
        if len(means) >= min_trials and _best(early) > statistics.fmean(means):
            losses = losses[:start_step]
        elif early:
            means.append(statistics.fmean(early))
        yield from losses
        if early:
            study.tell(trial, _best(losses))
        else:
            study.tell(trial, state=TrialState.FAIL)


RANDOM, TPE, DEFAULTS = "Random search", "Optuna TPE, no pruner", "Optuna's defaults (TPE, median pruner)"
LAST_RELEASE = "tuneline's earlier default, early_stopping=True"
TPE_SETUPS = {
    TPE: partial(_optuna, TPESampler, NopPruner),
    DEFAULTS: partial(_optuna, TPESampler, MedianPruner),
    "Optuna TPE, Hyperband": partial(_optuna, TPESampler, HyperbandPruner),
    "Optuna TPE, successive halving": partial(_optuna, TPESampler, SuccessiveHalvingPruner),
}
GP = "Optuna GP, no pruner"
GP_SETUPS = {
    GP: partial(_optuna, GPSampler, NopPruner),
    "Optuna GP, successive halving": partial(_optuna, GPSampler, SuccessiveHalvingPruner),
}
PEERS = {
    RANDOM: partial(_optuna, RandomSampler, NopPruner),
    LAST_RELEASE: _last_release,
    **TPE_SETUPS,
    **GP_SETUPS,
}
