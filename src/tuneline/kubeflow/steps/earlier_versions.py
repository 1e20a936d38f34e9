"""Warm-starting a search from those behind a model's latest versions, for a share of its budget."""

import math
from dataclasses import replace

from tuneline.errors import TunelineError
from tuneline.kubeflow.compile.search_inputs import SearchInputs
from tuneline.models import ModelRegistry
from tuneline.params import encode
from tuneline.settings import Settings
from tuneline.tuning.experiment.extras import with_extras
from tuneline.tuning.experiment.importing import to_spec
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.spec import Earlier, SearchSpec
from tuneline.tuning.warm_start import warmed

# The earlier winners are tried first, so less would leave no room for anything new.
_FEWEST_TRIALS = 5
_FEWEST_TRAININGS = 2


def with_earlier_versions(asked: SearchInputs, search: Experiment, settings: Settings) -> SearchInputs:
    """Best-effort: a search that cannot be used is passed over, with a note."""
    name, count = asked.model_name, int(asked.warm_versions)
    versions = ModelRegistry().versions(name)[-count:] if name and count else []
    if not versions:
        return asked
    if settings.default_engine == "katib":
        print(f"Katib cannot learn from the searches of {name}'s earlier versions. engine=embedded can.")
        return asked
    spec, learnt = to_spec(search), dict[str, Earlier]()
    for version in reversed(versions):
        try:
            found, notes = warmed(spec, [version.experiment_id] if version.experiment_id else [], {})
        except TunelineError as error:
            found, notes = spec, [str(error)]
        if found.warm_start:
            print(f"Learning from {version.experiment_id}, the search of version {version.number}.")
            learnt[version.experiment_id] = found.warm_start[0]
        else:
            print(f"Version {version.number} is passed over. {' '.join(notes) or 'It records no search.'}")
    if not learnt:
        return asked
    asked = replace(asked, warm_start=encode([*asked.options({}).get("warm_start", []), *learnt]))
    if spec.algorithm != "auto" or asked.warm_budget == 1:
        return asked
    seen = {parameter for each in learnt.values() for parameter in each.shared}
    if new := [parameter for parameter in spec.space if parameter not in seen]:
        print(f"The search keeps its whole budget, since no earlier one has tried {', '.join(new)}.")
        return asked
    return _with_less(asked, search, spec)


def _with_less(asked: SearchInputs, search: Experiment, spec: SearchSpec) -> SearchInputs:
    options = with_extras(search, asked.options({}))
    trials, steps = spec.max_trials or 0, options.get("max_total_steps") or 0
    # Without trial_steps, nothing tells how few steps are too few.
    fewest_steps = _FEWEST_TRAININGS * (options.get("trial_steps") or steps)

    def share(whole: int, fewest: int) -> int:
        return min(max(math.ceil(round(whole * asked.warm_budget, 6)), fewest), whole)

    less = {"trials": (share(trials, _FEWEST_TRIALS), trials), "steps": (share(steps, fewest_steps), steps)}
    if cuts := [f"{part} of its {whole} {unit}" for unit, (part, whole) in less.items() if part < whole]:
        print(f"So this search gets {' and '.join(cuts)}. To spend all, set warm_budget=1.")
    return replace(asked, max_trials=less["trials"][0], max_total_steps=less["steps"][0])
