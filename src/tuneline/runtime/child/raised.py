"""An exception on its way back to the client, with its class and its text."""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import cloudpickle


def pickled_error(error: BaseException) -> bytes | None:
    """None if no way of pickling it gives the same exception back."""
    for candidate in _candidates(error):
        with suppress(Exception):
            data: bytes = cloudpickle.dumps(candidate)
            back = pickle.loads(data)
            if type(back) is type(error) and str(back) == str(error):
                return data
    return None


def rebuild_error(kind: type[BaseException], args: tuple[Any, ...], fields: dict[str, Any]) -> BaseException:
    """Pickle calls `kind(*args)`, which suits no class that makes its message from other arguments."""
    builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error: BaseException = builtin.__new__(kind, *args)
    builtin.__init__(error, *args)
    vars(error).update(fields)
    return error


class _Call:
    def __init__(self, function: Any, *args: Any) -> None:
        self._reduced = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


class Unsent:
    """It stands for a part of an exception that cannot be pickled, and reads as that part did."""

    def __init__(self, value: object) -> None:
        self._str, self._repr = str(value), repr(value)

    def __str__(self) -> str:
        return self._str

    def __repr__(self) -> str:
        return self._repr


def _candidates(error: BaseException) -> Iterator[object]:
    yield error
    with suppress(Exception):  # A broken `__repr__`.
        builtin: Any = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
        args = tuple(map(_sendable, builtin.__reduce__(error)[1]))
        yield _Call(rebuild_error, type(error), args, {k: _sendable(v) for k, v in vars(error).items()})


def _sendable(value: object) -> object:
    try:
        pickle.loads(cloudpickle.dumps(value))
    except Exception:
        return Unsent(value)
    return value
