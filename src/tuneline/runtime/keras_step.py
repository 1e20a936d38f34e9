"""A training step that trials with different weight decays and dropout rates can share.

Keras on JAX keeps the learning rate in a variable, but compiles these into the program. So each trial that
tunes them would miss the run's compilation cache, and compiling can take longer than a first rung.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any


class _Rate(float):
    """A dropout rate whose complement is traced. Keras branches on the rate, so that must stay a number."""

    def __new__(cls, rate: float, kept: Any) -> "_Rate":
        return super().__new__(cls, rate)

    def __init__(self, rate: float, kept: Any) -> None:
        self._kept = kept

    def __rsub__(self, other: float) -> Any:
        return self._kept if other == 1 else super().__rsub__(other)


def share_step(model: Any) -> None:
    """Give a model Keras's own step, with those constants as arguments. An unusual model is left alone."""
    if not _is_plain(model):
        return
    import jax
    import keras

    optimizer, seen = model.optimizer, dict[tuple[Any, ...], tuple[float | None, dict[int, float]]]()
    layers = [layer for layer in model._flatten_layers() if type(layer).call is keras.layers.Dropout.call]

    def constants() -> tuple[float | None, dict[int, float]]:
        decay = optimizer.weight_decay if isinstance(optimizer.weight_decay, float) else None
        return decay, {n: 1 - layer.rate for n, layer in enumerate(layers) if isinstance(layer.rate, float)}

    def train_step(state: Any, data: Any, decay: Any, kept: dict[int, Any]) -> Any:
        traced = [(layers[n], "rate", _Rate(layers[n].rate, share)) for n, share in kept.items()]
        if decay is not None:
            traced.append((optimizer, "weight_decay", decay))
        with ExitStack() as stack:
            for owner, name, value in traced:
                stack.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
            return model.train_step(state, data)

    compiled = jax.jit(train_step, donate_argnums=0)

    def train_function(state: Any, iterator: Iterator[Any]) -> Any:
        data = next(iterator)
        # Keras keeps the values that it saw when it first met a batch of this shape.
        shapes = tuple(getattr(leaf, "shape", None) for leaf in jax.tree.leaves(data))
        if shapes not in seen:
            seen[shapes] = constants()
        return compiled(state, data, *seen[shapes])

    if constants() != (None, {}):
        model.train_function = train_function


def _is_plain(model: Any) -> bool:
    import keras

    optimizer = getattr(model, "optimizer", None)
    if keras.backend.backend() != "jax" or optimizer is None:
        return False
    parts = type(optimizer), model.train_step, model.make_train_function
    return bool(
        all(getattr(part, "__module__", "").startswith("keras.") for part in parts)
        and model.train_function is None
        and model.jit_compile
        and not model.run_eagerly
        and model.steps_per_execution == 1
        and keras.distribution.distribution() is None
        and not keras.config.is_nnx_enabled()
    )
