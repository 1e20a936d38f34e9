"""A Gaussian process: a Matérn 5/2 kernel over its inputs, around a trend.

The trend is quadratic in the last input, and linear in any hints: columns after the inputs, each of which is
another model's guess at the value.
"""

from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from tuneline.tuning.algorithms.features import Array

_TRUST = 2
_threads = cache(ThreadpoolController)


def one_thread() -> AbstractContextManager[object]:
    """The matrices are small, and BLAS threads that fight the trials for cores are many times slower."""
    limit: AbstractContextManager[object] = _threads().limit(limits=1, user_api="blas")
    return limit


def prior(scales: int) -> tuple[Array, Array]:
    """The means and precisions of a kernel: the logs of its length scales, its variance and its noise."""
    # Distances grow with the root of the dimension, so the length scales do too.
    means = np.log([np.sqrt(scales) / 4] * scales + [1, 0.02])
    return means, 1 / np.array([1.0] * scales + [1, 2]) ** 2


class GaussianProcess:
    """`values` are standardised. `owners` gives each column's length scale, as an index into `kernel`."""

    def __init__(self, inputs: Array, values: Array, owners: NDArray[np.int_], kernel: Array) -> None:
        self._owners, self._kernel = owners, kernel
        self._scales, (self._variance, self._noise) = np.exp(kernel[owners]), np.exp(kernel[-2:])
        self._known = self._scaled(inputs)
        self._gaps = _gaps(self._known, self._known)
        self._covariance = self._matern(self._gaps)
        self._whiten = np.linalg.inv(np.linalg.cholesky(self._covariance + self._noise * np.eye(len(values))))
        basis, white = self._whiten @ self._basis(inputs), self._whiten @ values
        # Hints are believed at first, but the values can overrule them, or even turn them round.
        hints = inputs.shape[1] - len(owners)
        means, precisions = np.array([(0, 0.1)] * 3 + [(1 / max(hints, 1), _TRUST * hints)] * hints).T
        self._trend = np.linalg.solve(
            basis.T @ basis + np.diag(precisions), basis.T @ white + precisions * means
        )
        self._weights = self._whiten.T @ (white - basis @ self._trend)

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation at each input."""
        cross = self._matern(_gaps(self._scaled(inputs), self._known))
        variance = self._variance - np.square(cross @ self._whiten.T).sum(axis=1)
        return self._basis(inputs) @ self._trend + cross @ self._weights, np.sqrt(np.maximum(variance, 0))

    def mean(self, inputs: Array) -> Array:
        cross = self._matern(_gaps(self._scaled(inputs), self._known))
        return self._basis(inputs) @ self._trend + cross @ self._weights

    def nearest(self, inputs: Array) -> NDArray[np.intp]:
        """For each input, the index of the known one that is most like it."""
        nearest: NDArray[np.intp] = _gaps(self._scaled(inputs), self._known).argmin(axis=1)
        return nearest

    def likelier_kernel(self) -> Array:
        """One damped Newton step on the log posterior, with the average information as its curvature."""
        x, weights, (means, precisions) = self._known, self._weights, prior(len(self._kernel) - 2)
        inverse, by_owner = self._whiten.T @ self._whiten, np.eye(len(self._kernel) - 2)[self._owners]
        # The covariance's derivative by a column's log scale is `slope` times that column's squared gaps.
        slope = self._variance * 5 / 3 * (1 + self._gaps) * np.exp(-self._gaps)

        def row_sums(matrix: Array) -> Array:
            """Of the matrix times the squared gaps, for each length scale."""
            sums: Array = (
                x**2 * matrix.sum(axis=1)[:, None] - 2 * x * (matrix @ x) + matrix @ x**2
            ) @ by_owner
            return sums

        moved = np.column_stack(
            [row_sums(slope * weights), self._covariance @ weights, self._noise * weights]
        )
        unexplained = self._noise * np.trace(inverse)
        traces = np.append(row_sums(slope * inverse).sum(axis=0), [len(x) - unexplained, unexplained])
        gradient = (weights @ moved - traces) / 2 - precisions * (self._kernel - means)
        step = np.linalg.solve(moved.T @ inverse @ moved / 2 + np.diag(precisions + 1), gradient)
        # The bounds keep the covariance well enough conditioned to factor.
        kernel: Array = np.clip(self._kernel + step / max(2 * np.abs(step).max(), 1), means - 9, means + 5)
        return kernel

    def _scaled(self, inputs: Array) -> Array:
        scaled: Array = inputs[:, : len(self._owners)] / self._scales
        return scaled

    def _basis(self, inputs: Array) -> Array:
        width = len(self._owners)
        return np.column_stack([np.vander(2 * inputs[:, width - 1], 3), inputs[:, width:]])

    def _matern(self, gaps: Array) -> Array:
        covariance: Array = self._variance * (1 + gaps + gaps**2 / 3) * np.exp(-gaps)
        return covariance


def _gaps(these: Array, those: Array) -> Array:
    squares = np.square(these).sum(axis=1)[:, None] + np.square(those).sum(axis=1) - 2 * these @ those.T
    gaps: Array = np.sqrt(5 * np.maximum(squares, 0))
    return gaps
