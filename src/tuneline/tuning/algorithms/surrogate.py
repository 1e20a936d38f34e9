"""One metric, as a Gaussian process over the parameters and the step."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tuneline.params.conditions import Space
from tuneline.tuning.algorithms.evidence import Rows, standardised
from tuneline.tuning.algorithms.features import Array, Features
from tuneline.tuning.algorithms.gaussian import GaussianProcess, prior
from tuneline.tuning.spec import Earlier


class Surrogate:
    """It predicts standardised losses, at the greatest height that a trial has reached.

    It fits a stored `kernel` one step further, so that no proposal is slow, even after a replay.
    """

    def __init__(
        self, features: Features, rows: Rows, kernel: Sequence[float] | None, hints: Sequence["Hint"] = ()
    ) -> None:
        self._features, self._rows, self._hints = features, rows, hints
        self._owners = np.append(features.owners, scales := len(features.choices))
        self._known, self._values = self._inputs(rows.positions, rows.heights), standardised(rows.losses)
        self.next_kernel = prior(scales + 1)[0] if kernel is None else np.array(kernel)
        for _ in range(4 if kernel is None else 1):
            self._kernel = self.next_kernel
            self._model = self._fitted = GaussianProcess(
                self._known, self._values, self._owners, self._kernel
            )
            self.next_kernel = self._fitted.likelier_kernel()

    def expect(self, running: Array) -> None:
        """Believing the model about running trials leaves it no doubt there, so the next goes elsewhere."""
        pending = self._inputs(running, self._rows.heights.max())
        values = np.append(self._values, np.maximum(self._fitted.predict(pending)[0], self._values.min()))
        self._model = GaussianProcess(np.vstack([self._known, pending]), values, self._owners, self._kernel)

    def predict(self, positions: Array) -> tuple[Array, Array]:
        """The means and standard deviations. Next to a failure, there is no benefit of the doubt."""
        mean, spread = self._model.predict(self._inputs(positions, self._rows.heights.max()))
        if not (sound := np.isfinite(self._rows.losses)).all():
            spread *= sound[self._fitted.nearest(self._inputs(positions, 0))]
        return mean, spread

    def mean_at(self, positions: Array, heights: Array | float) -> Array:
        return self._fitted.mean(self._inputs(positions, np.minimum(heights, self._rows.heights.max())))

    def as_losses(self, values: Array) -> Array:
        """Undo the standardising. Beyond the best loss, it goes on as among the better half."""
        sound = np.isfinite(self._rows.losses)
        standard, first = np.unique(self._values[sound], return_index=True)
        losses, half = self._rows.losses[sound][first] - self._rows.gain, len(standard) // 2
        slope = (losses[half] - losses[0]) / (standard[half] - standard[0] or 1)
        restored: Array = np.interp(values, standard, losses) + slope * np.minimum(values - standard[0], 0)
        return restored

    def _inputs(self, positions: Array, heights: Array | float) -> Array:
        hints = [hint(self._features.settled(positions), heights) for hint in self._hints]
        return np.column_stack([self._features(positions), np.broadcast_to(heights, len(positions)), *hints])


class Hint:
    """What an earlier search would expect at any positions, going by the parameters that it shares."""

    def __init__(self, space: Space, earlier: Earlier) -> None:
        self._columns = [list(space).index(name) for name in earlier.shared]
        features = Features({name: replace(space[name], when=None) for name in earlier.shared})
        positions, heights, losses = (np.array(column, float) for column in zip(*earlier.rows, strict=True))
        rows = Rows(positions, heights, np.nan_to_num(losses, nan=np.inf))
        self._surrogate = Surrogate(features, rows, None)
        for _ in range(4):
            self._surrogate = Surrogate(features, rows, self._surrogate.next_kernel.tolist())

    def __call__(self, positions: Array, heights: Array | float) -> Array:
        return self._surrogate.mean_at(positions[:, self._columns], heights)
