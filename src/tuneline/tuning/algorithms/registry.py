"""From a search's spec to its algorithm. A sampler's libraries are imported only if it is chosen."""

from tuneline.tuning.algorithms.base import Algorithm
from tuneline.tuning.algorithms.halving import Halving
from tuneline.tuning.algorithms.history import Sampler
from tuneline.tuning.algorithms.hyperband import Hyperband, hyperband_faults, hyperband_notices
from tuneline.tuning.algorithms.simple import Grid, Random
from tuneline.tuning.algorithms.whole import WholeTrials
from tuneline.tuning.spec import SearchSpec

_ONE_GOAL = ("bayesianoptimization", "cmaes", "hyperband")


def open_algorithm(spec: SearchSpec, seed: int) -> Algorithm:
    """The spec must have no `faults`."""
    scheduler = WholeTrials if spec.trial_steps is None else Halving
    return scheduler(spec, _sampler(spec, seed), seed)


def faults(spec: SearchSpec) -> list[str]:
    """Why the algorithm cannot run this search, each with the fix."""
    found = hyperband_faults(spec) if spec.algorithm == "hyperband" else []
    steps, first, total = spec.trial_steps, spec.min_trial_steps, spec.max_total_steps
    if spec.algorithm == "grid" and spec.size is None:
        found.append("A grid cannot cover a Float without a step. Give it one, or choose another algorithm.")
    if spec.also and spec.algorithm in _ONE_GOAL:
        found.append(f'{spec.algorithm} sees one objective, and no constraint. Use algorithm="auto".')
    if spec.also and spec.median_stop:
        found.append("early_stopping sees one objective, and no constraint. Use trial_steps instead.")
    if steps is None:
        if first is not None:
            found.append("min_trial_steps needs trial_steps, the length of a full training. Give both.")
        return found
    if spec.median_stop:
        found.append("trial_steps already stops the trials that are behind. Leave out early_stopping.")
    if first is not None and first > steps:
        found.append(f"min_trial_steps={first} is more than trial_steps={steps}. Lower it.")
    if total is not None and total < steps:
        found.append(f"max_total_steps={total} does not cover one training of trial_steps={steps}. Raise it.")
    return found


def notices(spec: SearchSpec) -> list[str]:
    """What the user may not expect of a search that has no `faults`."""
    found = hyperband_notices(spec) if spec.algorithm == "hyperband" else []
    if spec.warm_start and spec.algorithm != "auto":
        found.append(
            'Only algorithm="auto" learns from all the trials of warm_start. This search only tries '
            "their winners first."
        )
    if spec.sampler and spec.seed is not None:
        found.append(
            f"seed={spec.seed} seeds the trials, but not {spec.sampler.name}. For the same points each time, "
            "the sampler needs a seed of its own."
        )
    return found


def _sampler(spec: SearchSpec, seed: int) -> Sampler:
    match spec.algorithm:
        case "random":
            return Random()
        case "grid":
            return Grid(spec)
        case "hyperband":
            return Hyperband(spec)
        case "sobol":
            from tuneline.tuning.algorithms.sobol import Sobol

            return Sobol(spec, seed)
        case "cmaes":
            from tuneline.tuning.algorithms.cma import Evolution

            return Evolution(spec)
        case "tpe" | "multivariate-tpe":
            from tuneline.tuning.algorithms.tpe import Parzen

            return Parzen(spec)
        case "optuna":
            from tuneline.tuning.algorithms.optuna_sampler import UsersSampler

            return UsersSampler(spec)
        case "auto":
            from tuneline.tuning.algorithms.auto import Auto

            return Auto(spec, seed)
        case "bayesianoptimization":
            from tuneline.tuning.algorithms.bayesian import Bayesian

            return Bayesian(spec)
    raise ValueError(f"There is no algorithm called {spec.algorithm!r}.")
