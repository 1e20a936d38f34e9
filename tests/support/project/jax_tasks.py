"""A pure JAX trainer, and two that cannot be packed or forked after."""

import jax
import jax.numpy as jnp

import tuneline


def descend(lr: float, steps: int, seed: int = 0):
    target = jax.random.normal(jax.random.key(seed), (4,))
    weights = jnp.zeros(4)
    for _ in range(steps):
        weights -= lr * jax.grad(lambda w: jnp.sum((w - target) ** 2))(weights)
        tuneline.report(loss=jnp.sum((weights - target) ** 2))
    return jnp.sum((weights - target) ** 2)


def branching(lr: float):
    return 1.0 if lr > 0.5 else 0.0
