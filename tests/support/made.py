"""Records as a submission makes them, and searches that several tests share."""

import os
from unittest import mock

from tuneline import Choice
from tuneline.jobs.request import Request
from tuneline.options import RunOptions, SearchOptions, parse
from tuneline.records import Function, PodTemplate
from tuneline.settings import Settings
from tuneline.tuning.experiment.export import to_experiment
from tuneline.tuning.experiment.importing import to_spec
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.from_python import read_search
from tuneline.tuning.search_run import SearchRun

TRAINER = Function(target="module:train")
# For `stepping.train`: four trials pause at step 2, and the first goes on.
LEVELS = {"level": Choice([0.0, 1.0, 2.0, 3.0])}
HALVING = {
    "minimize": "loss",
    "algorithm": "grid",
    "trial_steps": 8,
    "min_trial_steps": 2,
    "max_concurrent": 1,
}


def request_of(**options):
    # A gs:// store is only named here, so it needs no sign-in.
    with mock.patch.dict(os.environ, GOOGLE_SKIP_SIGNATURE="true"):
        return Request(parse(RunOptions, options))


def exported(space, max_concurrent=1, **options):
    """A Python search as the Experiment that Katib would get."""
    spec, _ = read_search(space, parse(SearchOptions, {"minimize": "loss"} | options), "tpe")
    return to_experiment(spec, "made", max_concurrent)


def katib_run(manifest, *, initial=(), **fields):
    experiment = Experiment(manifest)
    defaults = {"settings": Settings(), "work": PodTemplate(), "max_concurrent": experiment.parallel_trials}
    return SearchRun(
        id=experiment.name,
        kind="experiment",
        created=0,
        engine="katib",
        experiment=manifest,
        spec=to_spec(experiment, lenient=True).model_copy(update={"initial": list(initial)}),
        objective=experiment.objective,
        strategies=experiment.strategies,
        **defaults | fields,
    )


def doubts(result):
    """Its warnings, less those about the snapshot, which for a function of a test is of this whole clone."""
    return [warning for warning in result.warnings if "snapshot" not in warning]
