"""The same model in plain JAX, and one sweep of it: `python sweep_jax.py WAY TRIALS`."""

import sys

import jax
import jax.numpy as jnp
import numpy as np

X = np.random.default_rng(0).normal(size=(500, 10)).astype("float32")
Y = X.sum(axis=1, keepdims=True)
EPOCHS, BATCH = 10, 32


def initial_weights() -> list[np.ndarray]:
    random, weights = np.random.default_rng(0), []
    for shape in ((10, 64), (64, 1)):
        limit = np.sqrt(6 / sum(shape))
        weights += [random.uniform(-limit, limit, shape), np.zeros(shape[1])]
    return [each.astype("float32") for each in weights]


def batches() -> tuple[np.ndarray, np.ndarray]:
    """The rows of every step, and their weights: an epoch's last batch is padded with rows that count 0."""
    random, padding = np.random.default_rng(0), -len(X) % BATCH
    rows = [np.pad(random.permutation(len(X)), (0, padding)) for _ in range(EPOCHS)]
    counted = np.tile(np.pad(np.ones(len(X), "float32"), (0, padding)), EPOCHS)
    return np.reshape(rows, (-1, BATCH)), counted.reshape(-1, BATCH)


def loss(weights, x, y, counted):
    errors = (jax.nn.relu(x @ weights[0] + weights[1]) @ weights[2] + weights[3] - y)[:, 0]
    return jnp.sum(counted * errors**2) / jnp.sum(counted)


def train(lr: float) -> jax.Array:
    def adam(state, batch):
        weights, mean, variance, step = state
        gradients = jax.grad(loss)(weights, *batch)
        mean = [0.9 * m + 0.1 * g for m, g in zip(mean, gradients, strict=True)]
        variance = [0.999 * v + 0.001 * g * g for v, g in zip(variance, gradients, strict=True)]
        rate = lr * jnp.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        moments = zip(weights, mean, variance, strict=True)
        return ([w - rate * m / (jnp.sqrt(v) + 1e-7) for w, m, v in moments], mean, variance, step + 1), None

    (rows, counted), weights = batches(), initial_weights()
    zeros = [np.zeros_like(each) for each in weights]
    (weights, *_), _ = jax.lax.scan(adam, (weights, zeros, zeros, 1.0), (X[rows], Y[rows], counted))
    return loss(weights, X, Y, np.ones(len(X), "float32"))


if __name__ == "__main__":
    from sweep_ways import report, with_optuna, with_tuneline

    way, trials = sys.argv[1], int(sys.argv[2])
    if way == "optuna":
        compiled = jax.jit(train)  # Compiled once for all trials, as anyone would.
        report(with_optuna(lambda lr: float(compiled(lr)), trials))
    else:
        report(with_tuneline(train, trials, pack=trials))
