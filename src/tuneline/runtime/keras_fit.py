"""What a Keras callback needs of its `fit` and is not handed: the other callbacks, and the data's order.

Both are read from the stack. If a release of Keras keeps them elsewhere, a fit still resumes, without them.
"""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

# What Keras's own callbacks remember from one epoch to the next.
_MEMORY = {
    "EarlyStopping": ("best", "best_epoch", "wait", "stopped_epoch"),
    "ReduceLROnPlateau": ("best", "wait", "cooldown_counter"),
    "ModelCheckpoint": ("best",),
    "SwapEMAWeights": ("_ema_weights_in_model",),
}


def move_last(callback: Any) -> list[Any]:
    """From within `set_model`, have Keras call a callback after the others. Returns them all."""
    for owner in _locals_named("self"):
        if isinstance(listed := getattr(owner, "callbacks", None), list) and callback in listed:
            # A new list, since Keras is going through the old one.
            owner.callbacks = [*(each for each in listed if each is not callback), callback]
            return list(owner.callbacks)
    return [callback]


def skip_shuffles(epochs: int) -> None:
    """Keras seeds the order of arrays with the epochs that it has drawn, and a resumed fit has drawn none."""
    adapter = getattr(next(_locals_named("epoch_iterator"), None), "data_adapter", None)
    if adapter and type(adapter).__name__ == "ArrayDataAdapter":
        for _ in range(epochs):
            adapter.on_epoch_end()


def memories(callbacks: Sequence[Any]) -> dict[str, Any]:
    """What the callbacks remember, as JSON values."""
    values = {key: getattr(callback, name) for key, callback, name in _remembered(callbacks)}
    return {key: value if isinstance(value, int | None) else float(value) for key, value in values.items()}


def recall(callbacks: Sequence[Any], saved: dict[str, Any]) -> None:
    for key, callback, name in _remembered(callbacks):
        if key in saved:
            setattr(callback, name, saved[key])


def _remembered(callbacks: Sequence[Any]) -> Iterator[tuple[str, Any, str]]:
    for kind, names in _MEMORY.items():
        of_kind = (each for each in callbacks if any(base.__name__ == kind for base in type(each).__mro__))
        for number, callback in enumerate(of_kind):
            yield from ((f"{kind}.{number}.{n}", callback, n) for n in names if hasattr(callback, n))


def _locals_named(name: str) -> Iterator[Any]:
    """In Keras's own frames, from the innermost."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("keras.") and name in frame.f_code.co_varnames:
            yield frame.f_locals.get(name)
