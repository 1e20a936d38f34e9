"""`pack=N`: trials that differ only in float parameters run as one vectorised JAX program."""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from tuneline.errors import InputError
from tuneline.params import bind
from tuneline.runtime.reporting import collecting, deliver

Report = dict[str, Any]


def run_packed(
    function: Callable[..., Any], fixed: dict[str, Any], trials: list[dict[str, Any]]
) -> list[Any]:
    """Each trial's value. Its reports are sent when the program has run, since only then are they numbers."""
    searched = [bind(params, function) for params in trials]
    groups: dict[str, list[int]] = defaultdict(list)
    for position, params in enumerate(searched):
        shared = {name: value for name, value in params.items() if type(value) is not float}
        groups[json.dumps(shared, sort_keys=True, default=repr)].append(position)

    values: dict[int, Any] = {}
    for positions in groups.values():
        first = searched[positions[0]]
        floats = {
            name: np.array([searched[position][name] for position in positions])
            for name, value in first.items()
            if type(value) is float
        }
        stacked = _vectorised(function, bind(fixed, function) | first, floats, len(positions))
        leaves, shape = jax.tree.flatten(stacked)
        for row, position in enumerate(positions):
            values[position], reports = jax.tree.unflatten(shape, [leaf[row] for leaf in leaves])
            for report in reports:
                deliver({name: value for name, value in report.items() if value.ndim == 0}, position)
    return [values[position] for position in range(len(trials))]


def _vectorised(
    function: Callable[..., Any], shared: dict[str, Any], floats: dict[str, Any], size: int
) -> Any:
    def trial(values: dict[str, Any]) -> tuple[Any, list[Report]]:
        with collecting() as reports:
            return function(**shared | values), reports

    try:
        return jax.device_get(jax.jit(jax.vmap(trial, axis_size=size))(floats))
    except (TypeError, IndexError, jax.errors.UnexpectedTracerError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"pack cannot trace the function: {cause}\nHere {', '.join(floats) or 'each float'} and all "
            "that is computed are JAX tracers. Return arrays without float(), branch with jnp.where, use no "
            "NumPy or Keras fit, and report outside lax loops; or leave pack out."
        ) from error
