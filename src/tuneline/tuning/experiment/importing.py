"""Reading a Katib Experiment into a `SearchSpec`."""

from contextlib import suppress

from tuneline.errors import InputError
from tuneline.params import Dimension
from tuneline.params.conditions import space_size
from tuneline.tuning.catalogue import EMBEDDED, KATIB, SEED
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.spec import MedianStop, SearchSpec, Setting


def to_spec(experiment: Experiment, *, lenient: bool = False) -> SearchSpec:
    """`lenient` is for an Experiment that was never linted: Katib runs some that tuneline cannot read.

    Of its extras this reads the conditions. The others are options, which `with_extras` gives.
    """
    space: dict[str, Dimension] = {}
    median_stop = None
    with suppress(*[InputError, ValueError, KeyError] if lenient else []):
        space = {name.lstrip("-"): dimension for name, dimension in experiment.space.items()}
        median_stop = MedianStop(**experiment.early_stopping) if experiment.early_stopping else None
    max_trials = experiment.max_trials
    if experiment.extras and not lenient:
        from tuneline.tuning.experiment.extras import conditional_space  # YAML, which `status` does without.

        space = conditional_space(experiment)
        if experiment.algorithm == "grid" and (size := space_size(space)):
            max_trials = min(max_trials or size, size)
    settings = _settings(experiment)
    seed = settings.pop(SEED, None)
    return SearchSpec(
        space=space,
        objective=experiment.objective,
        goal=experiment.goal,
        algorithm=experiment.algorithm,
        settings=settings,
        seed=seed if isinstance(seed, int) else None,
        median_stop=median_stop,
        max_trials=max_trials,
        max_failed_trials=experiment.max_failed_trials,
    )


def _settings(experiment: Experiment) -> dict[str, Setting]:
    rules = EMBEDDED.get(experiment.algorithm) or KATIB.get(experiment.algorithm) or {}
    settings: dict[str, Setting] = {}
    for name, text in experiment.algorithm_settings.items():
        if name in rules and (value := rules[name].read(text)) is not None:
            settings[name] = str(value).lstrip("-") if name == "resource_name" else value
    return settings
