"""How much a point promises, where there are several objectives, or constraints."""

from collections.abc import Sequence

import numpy as np

from tuneline.pareto import layers
from tuneline.tuning.algorithms.features import Array
from tuneline.tuning.algorithms.surrogate import Surrogate

_DRAWS, _DIRECTIONS = 32, 64


class Gain:
    """The expected gain in the volume that the feasible trials beat, their hypervolume.

    The volume is summed along random directions (Golovin and Zhang, arXiv 2006.04655), so any number of
    objectives costs the same. With one objective this is the expected improvement.
    """

    def __init__(
        self,
        objectives: Sequence[Surrogate],
        constraints: Sequence[Surrogate],
        tried: Array,
        draw: np.random.Generator,
    ) -> None:
        self._models, self._count = [*objectives, *constraints], len(objectives)
        half = draw.standard_normal((len(self._models), _DRAWS // 2))
        self._luck = np.hstack([half, -half])
        directions = np.abs(draw.standard_normal((_DIRECTIONS if self._count > 1 else 1, self._count)))
        self._directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)

        known = np.column_stack([model.as_losses(model.predict(tried)[0]) for model in self._models])
        losses, feasible = known[:, : self._count], (known[:, self._count :] <= 0).all(axis=1)
        candidates = losses[feasible] if feasible.any() else losses
        front = candidates[layers(list(map(tuple, candidates)))[0]]
        # Beyond the front's worst, so that its ends are worth extending.
        best, worst = front.min(axis=0), np.maximum(front.max(axis=0), np.quantile(losses, 0.75, axis=0))
        self._span = 1.1 * np.where(worst > best, worst - best, 1)
        self._reference = best + self._span
        self._reached = self._volumes(front).max(axis=0) if feasible.any() else None

    def __call__(self, positions: Array) -> Array:
        """Lower is better. Where nothing is to be gained, the nearer to feasible, and then the less known."""
        predicted = [model.predict(positions) for model in self._models]
        draws = np.stack(
            [
                model.as_losses(mean[:, None] + spread[:, None] * luck)
                for model, (mean, spread), luck in zip(self._models, predicted, self._luck, strict=True)
            ],
            axis=-1,
        )
        excess = np.maximum(draws[..., self._count :], 0).sum(axis=-1)
        gains = np.ones(excess.shape)
        if self._reached is not None:
            gains = np.maximum(self._volumes(draws[..., : self._count]) - self._reached, 0).mean(axis=-1)
        gain = (gains * (excess == 0)).mean(axis=1)
        doubt = sum(spread for _, spread in predicted)
        hopes: Array = np.where(gain > 0, -gain, excess.min(axis=1) + 1 / (1e3 + doubt))
        return hopes

    def _volumes(self, losses: Array) -> Array:
        """Along each direction, the volume from the reference to where the losses stop beating it."""
        room = np.maximum(self._reference - losses, 0) / self._span
        volumes: Array = np.minimum.reduce(
            [room[..., n, None] / self._directions[:, n] for n in range(self._count)]
        )
        return volumes**self._count
