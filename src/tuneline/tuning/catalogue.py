"""The algorithms by name, and the settings that each takes. Python calls and lint both check against it."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tuneline.text import NUMBER
from tuneline.tuning.spec import Setting

SEED = "random_state"


@dataclass(frozen=True)
class Rule:
    """What a setting may be. `wanted` finishes the sentence "Make it ..."."""

    wanted: str
    kind: type[Setting]
    test: Callable[[Any], bool]
    required: bool = False

    def read(self, text: str) -> Setting | None:
        """The typed value; None if the text is not one that is wanted."""
        if self.kind is int and not re.fullmatch("[0-9]{1,18}", text):
            return None
        if self.kind is float and not (NUMBER.fullmatch(text) and math.isfinite(float(text))):
            return None
        return value if self.test(value := self.kind(text)) else None


def _whole(least: int, required: bool = False) -> Rule:
    return Rule(f"a whole number from {least}", int, lambda n: n >= least, required)


def _real(wanted: str, test: Callable[[float], bool], required: bool = False) -> Rule:
    return Rule(f"a number {wanted}", float, test, required)


def _among(words: str) -> Rule:
    return Rule(f"one of {', '.join(words.split())}", str, lambda text: text in words.split())


Rules = dict[str, Rule]
_POSITIVE = _real("above 0", lambda x: x > 0)
_SEEDED = {SEED: Rule(f"a whole number from 0 to {2**32 - 1}", int, lambda n: n < 2**32)}

_ON_BOTH: dict[str, Rules] = {
    "random": _SEEDED,
    "grid": _SEEDED,
    "tpe": {
        "gamma": _real("between 0 and 1", lambda x: 0 < x < 1),
        "prior_weight": _POSITIVE,
        "n_EI_candidates": _whole(1),
        **_SEEDED,
    },
    "multivariate-tpe": {"n_startup_trials": _whole(0), "n_ei_candidates": _whole(0), **_SEEDED},
    "bayesianoptimization": {
        "base_estimator": _among("GP RF ET GBRT"),
        "n_initial_points": _whole(0),
        "acq_func": _among("gp_hedge LCB EI PI EIps PIps"),
        "acq_optimizer": _among("auto sampling lbfgs"),
        **_SEEDED,
    },
    "cmaes": {"sigma": _POSITIVE, "restart_strategy": _among("none ipop bipop"), **_SEEDED},
    "sobol": _SEEDED,
    "hyperband": {
        "resource_name": Rule("a parameter's name", str, bool, required=True),
        "r_l": _real("from 1", lambda x: x >= 1, required=True),
        "eta": _real("from 2", lambda x: x >= 2 or x <= 0),
        **_SEEDED,
    },
}
EMBEDDED: dict[str, Rules] = {"auto": _SEEDED, **_ON_BOTH}
# None: a neural architecture search, whose settings are not checked.
KATIB: dict[str, Rules | None] = {
    **_ON_BOTH,
    "pbt": {
        "suggestion_trial_dir": Rule("a folder's path", str, bool, required=True),
        "n_population": _whole(5, required=True),
        "truncation_threshold": _real("from 0 to 1", lambda x: 0 <= x <= 1, required=True),
        "resample_probability": _real("from 0 to 1", lambda x: 0 <= x <= 1),
    },
    "enas": None,
    "darts": None,
}
MEDIAN_STOP: Rules = {"min_trials_required": _whole(1), "start_step": _whole(1)}
# Katib's services for these pass over a setting that they do not know, and the others fail.
LENIENT = ("cmaes", "sobol", "hyperband", "pbt")
IGNORE_DISTRIBUTIONS = ("cmaes", "sobol", "hyperband", "pbt", "bayesianoptimization")  # On Katib.
