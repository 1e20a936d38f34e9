"""The inputs of the tune component that shape its search. Its step and `prepare` read them alike."""

import copy
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from tuneline.errors import InputError, did_you_mean
from tuneline.kubeflow.compile.experiment_input import read_experiment
from tuneline.options import SettingsOptions, SubmitOptions, only, parse
from tuneline.params import decode
from tuneline.settings import Settings
from tuneline.tuning.catalogue import EMBEDDED, KATIB, SEED
from tuneline.tuning.experiment.extras import read_extras
from tuneline.tuning.experiment.load import linted
from tuneline.tuning.experiment.manifest import EXTRAS, Experiment
from tuneline.tuning.experiment.yaml_writer import dump
from tuneline.tuning.launch import of_experiment

_ALGORITHMS = EMBEDDED | KATIB
_STRUCTURED = ("objectives", "constraints", "warm_start")
_BUDGETS = ("max_trials", "max_total_steps", "max_duration")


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
    when: str = ""
    objectives: str = ""
    constraints: str = ""
    warm_start: str = ""
    model_name: str = ""
    warm_versions: int = 3
    warm_budget: float = 0.33
    resume: str = ""

    def __post_init__(self) -> None:
        if self.warm_versions < 0:
            raise InputError(f"warm_versions is {self.warm_versions}. Give a positive number, or 0 for none.")
        if not 0 < self.warm_budget <= 1:
            raise InputError(f"warm_budget is {self.warm_budget}. Give a share above 0, and up to 1 for all.")

    def options(self, job_options: Mapping[str, Any]) -> dict[str, Any]:
        """What to submit the Experiment with."""
        given = {name: value for name, value in only(SubmitOptions, asdict(self)).items() if value}
        whole = {
            name: int(value) for name, value in given.items() if isinstance(value, float)
        }  # KFP's doubles.
        decoded = {name: _json_or_text(name, given[name]) for name in _STRUCTURED if name in given}
        return {**job_options, **parse(SubmitOptions, given | whole | decoded)}

    def settings(self, profile: Settings, job_options: Mapping[str, Any]) -> Settings:
        """The settings under which the search runs."""
        chosen: dict[str, Any] = dict(only(SettingsOptions, self.options(job_options)))
        if chosen.get("engine") == "katib":
            chosen.setdefault("backend", "kubernetes")
        return profile.model_copy(
            update={name: chosen[name] for name in chosen.keys() & {"engine", "backend"}}
        )

    def read(self, settings: Settings) -> Experiment:
        """The Experiment as these inputs change it, linted."""
        search = read_experiment(self.experiment, settings, has_trainer=bool(self.trainer or self.resume))
        changed = self.applied_to(search)
        return linted(changed, settings.default_engine)[0] if self.when else changed

    def applied_to(self, search: Experiment) -> Experiment:
        """With the algorithm, the budget and the conditions that replace its own."""
        if not (self.algorithm or self.max_trials or self.when):
            return search
        changed = Experiment(copy.deepcopy(search.manifest))
        if self.when:
            if not isinstance(when := _json_or_text("when", self.when), dict):
                example = '{"momentum": {"optimizer": "sgd"}}'
                raise InputError(f"when is {self.when!r:.200}. Give a JSON object, such as {example}.")
            extras = read_extras(search).value
            extras["when"] = extras.get("when", {}) | when
            changed.manifest["metadata"].setdefault("annotations", {})[EXTRAS] = dump(extras)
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

    def budgets(self) -> dict[str, Any]:
        """The new totals of a search that is resumed."""
        given = self.options({}) | {"max_trials": int(self.max_trials)}
        return {name: given[name] for name in _BUDGETS if given.get(name)}

    def check(self, settings: Settings) -> None:
        """Refuse now what the engine would refuse to do beyond the Experiment as it is written."""
        steps = self.trial_steps or self.min_trial_steps or self.max_total_steps
        goals = self.when or self.objectives or self.constraints or self.warm_start
        search = self.read(settings)
        if steps or goals or self.algorithm or self.score or self.engine or search.extras:
            options: Any = {**only(SettingsOptions, settings.model_dump()), **self.options({}), "code": ""}
            of_experiment(search, self.trainer or None, options, dry=True)


def _json_or_text(name: str, text: Any) -> Any:
    try:
        return decode(text) if text.lstrip().startswith(("[", "{")) else text.strip()
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _algorithm(name: str, seed: str | None) -> dict[str, Any]:
    """Of another algorithm's settings, only the seed means the same."""
    if name not in _ALGORITHMS:
        hint = did_you_mean(name, _ALGORITHMS) or f" Choose from: {', '.join(EMBEDDED)}."
        raise InputError(f"There is no algorithm {name!r}.{hint}")
    seeded = seed is not None and SEED in (_ALGORITHMS[name] or ())
    return {"algorithmName": name, "algorithmSettings": [{"name": SEED, "value": seed}] * seeded}
