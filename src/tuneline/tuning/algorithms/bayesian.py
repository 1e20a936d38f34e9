"""Bayesian optimisation with a Gaussian process. Optuna's own needs PyTorch, which is too heavy here."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from tuneline.params import Choice
from tuneline.tuning.algorithms.axes import point_at
from tuneline.tuning.algorithms.features import Array, Features
from tuneline.tuning.algorithms.gaussian import one_thread
from tuneline.tuning.algorithms.history import History, Suggestion
from tuneline.tuning.spec import SearchSpec

_CANDIDATES = 1000
_MOST_POINTS = 300  # The fit is cubic, so a long search keeps its best points.
_KERNELS = [(scale, noise) for scale in (0.1, 0.2, 0.4, 0.8, 1.6) for noise in (1e-6, 1e-3, 1e-1)]


class Bayesian:
    """Random at first; then the best of many candidates by an acquisition function."""

    def __init__(self, spec: SearchSpec) -> None:
        self._space, self._acquisition = spec.space, str(spec.settings.get("acq_func", "EI"))
        self._initial_points = max(int(spec.settings.get("n_initial_points", 10)), 2)
        self._sizes = np.array([len(d.values) if isinstance(d, Choice) else 0 for d in spec.space.values()])

    def suggest(self, history: History) -> Suggestion:
        done = sorted((trial for trial in history.trials if not trial.running), key=lambda trial: trial.loss)
        if len(done) < self._initial_points or math.isinf(done[0].loss):
            return Suggestion(history.first_new([]))
        running = [trial for trial in history.trials if trial.running]
        losses = np.array([trial.loss for trial in done[:_MOST_POINTS]])
        losses = np.minimum(losses, losses[np.isfinite(losses)].max())
        losses = (losses - losses.mean()) / (losses.std() or 1.0)
        # Counting running trials as average keeps parallel ones from all going to the same spot.
        losses = np.concatenate([losses, np.zeros(len(running))])
        known = np.array([trial.positions for trial in done[:_MOST_POINTS] + running])

        draw, sizes = np.random.default_rng(history.random().getrandbits(64)), self._sizes
        anywhere = draw.random((_CANDIDATES, len(sizes)))
        nearby = np.where(sizes, known[0], np.clip(known[0] + draw.normal(0, 0.05, anywhere.shape), 0, 1))
        candidates = Features(self._space).settled(np.vstack([anywhere, nearby]))

        with one_thread():
            mean, spread = _posterior(_features(known, sizes), losses, _features(candidates, sizes))
        order = np.argsort(-self._promise(losses.min() - mean, spread))
        return Suggestion(history.first_new(point_at(self._space, candidates[index]) for index in order))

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
    return np.hstack(
        [
            np.eye(size)[np.minimum(x * size, size - 1).astype(int)] / 2 if size else x[:, None]
            for x, size in columns
        ]
    )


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
