"""Where `tuneline.run` is found, so that it can be imported beside an image's packages, however old.

A task imports the module that defines its function. The function then only has to be called.
"""

import functools
import importlib
import os
from collections.abc import Callable
from typing import Any, NoReturn

from tuneline.errors import SetupError


def _only_calling(cause: Exception, function: Any = None, /, **_: object) -> Any:
    if function is None:
        return functools.partial(_only_calling, cause)

    def refuse(*_: object, **__: object) -> NoReturn:
        raise SetupError(
            f"This task cannot submit work, since tuneline does not load beside its packages: {cause}. "
            'Add "pydantic>=2.10" to requirements.'
        )

    call: Any = functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))
    call.local, call.options = function, lambda **_: call
    call.run_async = call.run_async_map = refuse
    return call


def decorated(function: Callable[..., Any]) -> Any:
    """What a task makes of a decorated function that has travelled whole."""
    return run(function)


try:
    run = importlib.import_module("tuneline.jobs.functions").run
except Exception as error:
    if "TUNELINE_SITE" not in os.environ:  # Only a pod that brought tuneline along has others' versions.
        raise
    run = functools.partial(_only_calling, error)
