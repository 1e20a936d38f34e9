"""Trying a user's sampler before the search is stored: in a new process, as its driver will."""

import json
import logging
import subprocess
import sys
import warnings
from contextlib import redirect_stdout

from tuneline.errors import InputError
from tuneline.params import Choice
from tuneline.tuning.algorithms.base import Fate, Proposal, Reading, SamplerFailed
from tuneline.tuning.algorithms.history import History, Progress
from tuneline.tuning.spec import SearchSpec

_MOST_TRIALS = 100
_MOST_WARNINGS = 3


def rehearse(spec: SearchSpec) -> list[str]:
    """Refuse a sampler that cannot make its first suggestions. Returns what it warns of."""
    name = spec.algorithm_name
    for parameter, each in spec.space.items():
        if not isinstance(each, Choice) and each.normal:
            raise InputError(
                f"{name} cannot favour the middle of {parameter}, as Optuna has no such distribution. "
                "Leave out normal=True, or name one of tuneline's algorithms."
            )
    command = [sys.executable, "-P", "-m", __name__]
    done = subprocess.run(command, input=spec.model_dump_json().encode(), capture_output=True)
    if done.returncode:
        lines = (done.stdout or done.stderr).decode(errors="replace").strip().splitlines()
        cause = " ".join(lines if done.stdout else lines[-1:]) or f"It exited with code {done.returncode}."
        fix = "Install it" if cause.startswith("ModuleNotFoundError") else "Change that"
        raise InputError(f"{name} cannot run this search. {cause} {fix}, or choose another algorithm.")
    return [f"{name}: {warning}" for warning in json.loads(done.stdout)]


class _AsWarnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warnings.warn(record.getMessage(), stacklevel=1)


def _suggest_some(spec: SearchSpec) -> None:
    """With made-up values, until it is past the random points that it starts with."""
    from tuneline.tuning.algorithms.optuna_pickles import from_text
    from tuneline.tuning.algorithms.optuna_sampler import UsersSampler
    from tuneline.tuning.algorithms.optuna_study import HEEDS_CONSTRAINTS

    assert spec.sampler
    logging.getLogger("optuna").addHandler(_AsWarnings(logging.WARNING))
    given = from_text(spec.sampler.pickled)
    given = getattr(given, "_base_sampler", given)
    if getattr(given, "_constraints_func", None):
        if not spec.constraints:
            warnings.warn("Its constraints_func does not bind the winner. Give constraints=.", stacklevel=1)
    elif spec.constraints and not HEEDS_CONSTRAINTS:
        warnings.warn(
            "Before Optuna 5 it does not see the constraints. They still bind the winner.", stacklevel=1
        )

    history = History(spec, 0)
    count = min(getattr(given, "_n_startup_trials", 0) + 2, spec.max_trials or _MOST_TRIALS, _MOST_TRIALS)
    for number in range(count):
        point, notes = UsersSampler(spec).suggest(history)
        if point is None:
            return
        history.adopt(Proposal(number, point, notes=notes))
        also = [Reading(loss=history.random().random() - 0.5) for _ in spec.also]
        history.trials[number].progress = Progress(Reading(loss=history.random().random(), also=also))
        history.trials[number].fate = Fate.FINISHED


def main() -> int:
    spec = SearchSpec.model_validate_json(sys.stdin.buffer.read())
    try:
        with warnings.catch_warnings(record=True) as caught, redirect_stdout(sys.stderr):
            _suggest_some(spec)
    except SamplerFailed as error:
        print(error)
        return 1
    said = (str(each.message) for each in caught if each.category is UserWarning)
    kinds = {"".join(filter(str.isalpha, text)): text for text in said}
    print(json.dumps(list(kinds.values())[:_MOST_WARNINGS]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
