"""The inputs of the tune component that shape its search. Its step and `prepare` read them alike."""

import copy
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from tuneline.errors import InputError, did_you_mean
from tuneline.kubeflow.compile.experiment_input import read_experiment
from tuneline.options import SettingsOptions, SubmitOptions, only, parse
from tuneline.settings import Settings
from tuneline.tuning.catalogue import EMBEDDED, KATIB, SEED
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.launch import of_experiment

_ALGORITHMS = EMBEDDED | KATIB


@dataclass(frozen=True)
class SearchInputs:
    """KFP has no None, so 0 and the empty text stand for what is not given."""

    experiment: str
    trainer: str = ""
    algorithm: str = ""
    max_trials: int = 0
    max_duration: str = ""
    trial_steps: int = 0
    min_trial_steps: int = 0
    max_total_steps: int = 0
    score: str = ""
    engine: str = ""

    def options(self, job_options: Mapping[str, Any]) -> dict[str, Any]:
        """What to submit the Experiment with."""
        given = {name: value for name, value in only(SubmitOptions, asdict(self)).items() if value}
        whole = {
            name: int(value) for name, value in given.items() if isinstance(value, float)
        }  # KFP's doubles.
        return {**job_options, **parse(SubmitOptions, given | whole)}

    def settings(self, profile: Settings, job_options: Mapping[str, Any]) -> Settings:
        """The settings under which the search runs."""
        chosen: dict[str, Any] = dict(only(SettingsOptions, self.options(job_options)))
        if chosen.get("engine") == "katib":
            chosen.setdefault("backend", "kubernetes")
        return profile.model_copy(
            update={name: chosen[name] for name in chosen.keys() & {"engine", "backend"}}
        )

    def read(self, settings: Settings) -> Experiment:
        """The Experiment, with the algorithm and the budget that replace its own."""
        search = read_experiment(self.experiment, settings, has_trainer=bool(self.trainer))
        if not (self.algorithm or self.max_trials):
            return search
        changed = Experiment(copy.deepcopy(search.manifest))
        if self.algorithm not in ("", search.algorithm):
            changed.spec["algorithm"] = _algorithm(self.algorithm, search.algorithm_settings.get(SEED))
        if (trials := int(self.max_trials)) < 0:
            raise InputError(
                f"max_trials is {trials}. Give a positive number, or 0 for the Experiment's own."
            )
        if trials:
            changed.spec.update(maxTrialCount=trials, parallelTrialCount=min(search.parallel_trials, trials))
            if search.max_failed_trials:
                changed.spec["maxFailedTrialCount"] = min(search.max_failed_trials, trials)
        return changed

    def check(self, settings: Settings) -> None:
        """Refuse now, offline, what the engine would refuse to do beyond the Experiment as it is written."""
        steps = self.trial_steps or self.min_trial_steps or self.max_total_steps
        if steps or self.algorithm or self.score or self.engine:
            options: Any = {**only(SettingsOptions, settings.model_dump()), **self.options({}), "code": ""}
            of_experiment(self.read(settings), self.trainer or None, options, dry=True)


def _algorithm(name: str, seed: str | None) -> dict[str, Any]:
    """Of another algorithm's settings, only the seed means the same."""
    if name not in _ALGORITHMS:
        hint = did_you_mean(name, _ALGORITHMS) or f" Choose from: {', '.join(EMBEDDED)}."
        raise InputError(f"There is no algorithm {name!r}.{hint}")
    seeded = seed is not None and SEED in (_ALGORITHMS[name] or ())
    return {"algorithmName": name, "algorithmSettings": [{"name": SEED, "value": seed}] * seeded}
