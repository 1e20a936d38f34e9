"""A training step that trials with different weight decays can share.

Keras on JAX keeps the learning rate in a variable, but compiles the weight decay into the program. So each
trial that tunes it would miss the run's compilation cache, and compiling can take longer than a first rung.
"""

from collections.abc import Iterator
from typing import Any


def share_step(model: Any) -> None:
    """Give a model Keras's own step, with the weight decay as an argument. An unusual model is left alone."""
    if not _is_plain(model):
        return
    import jax

    optimizer, decays = model.optimizer, dict[tuple[Any, ...], float]()

    def train_step(state: Any, data: Any, decay: Any) -> Any:
        constant, optimizer.weight_decay = optimizer.weight_decay, decay
        try:
            return model.train_step(state, data)
        finally:
            optimizer.weight_decay = constant

    compiled = jax.jit(train_step, donate_argnums=0)

    def train_function(state: Any, iterator: Iterator[Any]) -> Any:
        data = next(iterator)
        # Keras keeps the value that it saw when it first met a batch of this shape.
        shapes = tuple(getattr(leaf, "shape", None) for leaf in jax.tree.leaves(data))
        return compiled(state, data, decays.setdefault(shapes, optimizer.weight_decay))

    model.train_function = train_function


def _is_plain(model: Any) -> bool:
    import keras

    optimizer = getattr(model, "optimizer", None)
    if keras.backend.backend() != "jax" or not isinstance(getattr(optimizer, "weight_decay", None), float):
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
