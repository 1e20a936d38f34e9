"""Bayesian optimisation with a Gaussian process. Optuna's own needs PyTorch, which is too heavy here."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import RandomSampler
from optuna.trial import FrozenTrial, TrialState
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist
from scipy.special import ndtr

Array = NDArray[np.float64]
_CANDIDATES = 1000
_MOST_POINTS = 300  # The fit is cubic, so a long search keeps its best points.
_KERNELS = [(scale, noise) for scale in (0.1, 0.2, 0.4, 0.8, 1.6) for noise in (1e-6, 1e-3, 1e-1)]


class GaussianProcessSampler(RandomSampler):
    """Random at first; then the best of many candidates by an acquisition function. Ranges are [0, 1]."""

    def __init__(self, seed: int | None, initial_points: int, acquisition: str) -> None:
        super().__init__(seed)
        self._random = np.random.default_rng(seed)
        self._initial_points, self._acquisition = max(initial_points, 2), acquisition

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        done = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        return done[0].distributions if len(done) >= self._initial_points else {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        done = sorted(study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]), key=lambda t: t.values)
        running = [t for t in study.get_trials(deepcopy=False, states=[TrialState.RUNNING]) if t.params]
        losses = np.array([t.value for t in done[:_MOST_POINTS]])
        losses = (losses - losses.mean()) / (losses.std() or 1.0)
        # Counting running trials as average keeps parallel ones from all going to the same spot.
        losses = np.concatenate([losses, np.zeros(len(running))])
        known = np.array([[t.params[name] for name in search_space] for t in done[:_MOST_POINTS] + running])

        sizes = np.array(
            [len(d.choices) if isinstance(d, CategoricalDistribution) else 0 for d in search_space.values()]
        )
        anywhere = self._random.random((_CANDIDATES, len(sizes)))
        anywhere = np.where(sizes, np.floor(anywhere * sizes), anywhere)
        nearby = np.where(
            sizes, known[0], np.clip(known[0] + self._random.normal(0, 0.05, anywhere.shape), 0, 1)
        )
        candidates = np.vstack([anywhere, nearby])

        mean, spread = _posterior(_features(known, sizes), losses, _features(candidates, sizes))
        best = candidates[np.argmax(self._promise(losses.min() - mean, spread))]
        return {
            name: int(x) if size else float(x)
            for name, x, size in zip(search_space, best, sizes, strict=True)
        }

    def _promise(self, gain: Array, spread: Array) -> Array:
        z = gain / spread
        if self._acquisition == "LCB":
            return gain + 1.96 * spread
        chance: Array = ndtr(z)
        if self._acquisition.startswith("PI"):
            return chance
        expected: Array = gain * chance + spread * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        return expected


def _features(points: Array, sizes: NDArray[np.int_]) -> Array:
    """A choice becomes one column for each entry, as its entries have no order."""
    columns = zip(points.T, sizes, strict=True)
    return np.hstack([np.eye(size)[x.astype(int)] / 2 if size else x[:, None] for x, size in columns])


def _matern(distance: Array, scale: float) -> Array:
    r = np.sqrt(5) * distance / scale
    covariance: Array = (1 + r + r * r / 3) * np.exp(-r)
    return covariance


def _posterior(known: Array, losses: Array, candidates: Array) -> tuple[Array, Array]:
    """The mean and standard deviation at each candidate, under the likeliest of a few kernels."""
    distances = cdist(known, known)

    def fit(scale: float, noise: float) -> tuple[float, float, Any]:
        factor = cho_factor(_matern(distances, scale) + noise * np.eye(len(known)))
        return losses @ cho_solve(factor, losses) / 2 + np.log(np.diag(factor[0])).sum(), scale, factor

    _, scale, factor = min((fit(*kernel) for kernel in _KERNELS), key=lambda fitted: fitted[0])
    cross = _matern(cdist(candidates, known), scale)
    variance = 1 - np.einsum("ij,ji->i", cross, cho_solve(factor, cross.T))
    return cross @ cho_solve(factor, losses), np.sqrt(np.maximum(variance, 1e-12))
