"""The `resume` input of the tune component. Its step and `prepare` check it alike."""

from typing import Any

from tuneline.errors import InputError
from tuneline.jobs.request import scoring
from tuneline.kubeflow.compile.search_inputs import SearchInputs
from tuneline.options import SettingsOptions, SubmitOptions, only, parse
from tuneline.settings import Settings
from tuneline.tuning.engines.choice import open_tracker
from tuneline.tuning.experiment.extras import with_extras
from tuneline.tuning.experiment.importing import to_spec
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.experiment_handle import ExperimentHandle
from tuneline.tuning.from_python import with_limits
from tuneline.tuning.lookup import find_run
from tuneline.tuning.search_run import SearchRun

_SETTLED = ("space", "objective", "other_objectives", "constraints", "trial_steps", "min_trial_steps")


def search_to_resume(asked: SearchInputs, search: Experiment | None, settings: Settings) -> ExperimentHandle:
    """The search to go on with. Only its budgets can change, so other inputs must agree with it."""
    run, folder = find_run(asked.resume.strip(), only(SettingsOptions, settings.model_dump()))
    if not isinstance(run, SearchRun):
        raise InputError(f"resume names {run.id}, which is a {run.kind}. Give a search.")
    if asked.when and search is None:
        raise InputError("when changes an Experiment, and none is given. Leave it out.")
    options = with_extras(search, asked.options({})) if search else parse(SubmitOptions, asked.options({}))
    spec = with_limits(to_spec(search) if search else run.spec, options)
    strategies: Any = scoring(run.objective, options)["strategies"]
    agrees = {name: getattr(spec, name) in (None, [], getattr(run.spec, name)) for name in _SETTLED} | {
        "algorithm": asked.algorithm in ("", run.spec.algorithm),
        "engine": asked.engine in ("", run.engine),
        "score": all(run.strategy(name) == each for name, each in strategies.items()),
        "warm_start": bool(run.spec.warm_start) or not options.get("warm_start"),
    }
    if others := [name.replace("other_", "") for name, same in agrees.items() if not same]:
        raise InputError(
            f"{run.id} was started with another {', '.join(others)}, and only its budgets can change. "
            "Give what it had, or an empty experiment; or start a new search, with it as warm_start."
        )
    return ExperimentHandle(run, folder, open_tracker)
