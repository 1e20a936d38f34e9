"""The algorithms that Optuna's samplers supply, through its ask and tell."""

import warnings
from typing import Any

import optuna
from optuna import samplers
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState

from tuneline.params import Choice
from tuneline.tuning.algorithms.axes import position_of, value_at
from tuneline.tuning.algorithms.grid import Notes, Point, Untried, seed_of
from tuneline.tuning.experiment.manifest import Experiment

_REDRAWS = 10


class Sampled:
    def __init__(self, experiment: Experiment) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
        self._space, self._discrete = experiment.space, experiment.space_size is not None
        self._distributions: dict[str, BaseDistribution] = {
            name: CategoricalDistribution(range(len(each.values)))
            if isinstance(each, Choice)
            else FloatDistribution(0, 1)
            for name, each in self._space.items()
        }
        self._study = optuna.create_study(sampler=_sampler(experiment))
        self._untried = Untried(experiment)
        self._trials: dict[int, optuna.Trial] = {}

    def ask(self, index: int) -> tuple[Point, Notes] | None:
        # After a restart, a seeded sampler first repeats every point that it gave before.
        for _ in range(_REDRAWS + (0 if self._discrete else self._untried.tried)):
            trial = self._study.ask(self._distributions)
            point = {name: value_at(self._space[name], trial.params[name]) for name in self._space}
            if point in self._untried:
                self._untried.adopt(index, point, {})
                self._trials[index] = trial
                return point, {}
            self._study.tell(trial, state=TrialState.FAIL)
        if found := self._untried.ask(index):
            self.adopt(index, *found)
        return found

    def adopt(self, index: int, point: Point, notes: Notes) -> None:
        self._untried.adopt(index, point, notes)
        self._study.enqueue_trial({name: position_of(self._space[name], point[name]) for name in self._space})
        self._trials[index] = self._study.ask(self._distributions)

    def tell(self, index: int, loss: float | None) -> None:
        trial = self._trials.pop(index)
        self._study.tell(trial, loss, state=TrialState.FAIL if loss is None else None)


def _sampler(experiment: Experiment) -> samplers.BaseSampler:
    settings, seed = experiment.algorithm_settings, seed_of(experiment)
    match experiment.algorithm:
        case "random":
            return samplers.RandomSampler(seed)
        case "sobol":
            return samplers.QMCSampler(
                scramble=True, seed=seed, independent_sampler=samplers.RandomSampler(seed)
            )
        case "cmaes":
            sigma = float(settings["sigma"]) if "sigma" in settings else None
            return samplers.CmaEsSampler(sigma0=sigma, seed=seed, warn_independent_sampling=False)
        case "bayesianoptimization":
            from tuneline.tuning.algorithms.gaussian import GaussianProcessSampler

            return GaussianProcessSampler(
                seed, int(settings.get("n_initial_points", 10)), settings.get("acq_func", "EI")
            )
    options: dict[str, Any] = {
        name.lower(): int(settings[name])
        for name in ("n_startup_trials", "n_ei_candidates", "n_EI_candidates")
        if int(settings.get(name, 0)) > 0
    }
    if "gamma" in settings:
        options["gamma"] = lambda count: max(1, round(float(settings["gamma"]) * count))
    if "prior_weight" in settings:
        options["prior_weight"] = float(settings["prior_weight"])
    multivariate = experiment.algorithm == "multivariate-tpe"
    return samplers.TPESampler(seed=seed, multivariate=multivariate, constant_liar=True, **options)
