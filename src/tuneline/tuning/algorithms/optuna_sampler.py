"""A user's Optuna sampler, asked and told as `Study.optimize` would.

Unlike tuneline's own samplers it has a state. Each proposal's notes therefore hold its *turn*: what the
sampler was told before it, and what it wrote in the study. They hold the sampler too; a large one only now
and then, and a new driver takes it through the turns since.
"""

import math
import traceback
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from tuneline.tuning.algorithms.base import SamplerFailed
from tuneline.tuning.algorithms.history import History, Suggestion, Trial
from tuneline.tuning.algorithms.optuna_pickles import check_versions, from_text, other_optuna, to_text
from tuneline.tuning.algorithms.optuna_study import RUNNING, Translation, Verdict
from tuneline.tuning.spec import Point, SearchSpec

_STATE_PER_TRIAL = 16_000  # Characters of pickled samplers, on average.
_STUDY = -1  # In place of a trial's number.


@dataclass
class _Turn:
    told: dict[int, Verdict]
    written: list[tuple[int, str, str, Any]] = field(
        default_factory=list
    )  # Whose, which kind, key and value.
    stops: bool = False


class _Storage(optuna.storages.InMemoryStorage):
    """Notes the attributes that are set. With one study, a trial's id is its number."""

    turn: _Turn | None = None

    def set_study_system_attr(self, study_id: int, key: str, value: Any) -> None:
        super().set_study_system_attr(study_id, key, self._note(_STUDY, "system", key, value))

    def set_study_user_attr(self, study_id: int, key: str, value: Any) -> None:
        super().set_study_user_attr(study_id, key, self._note(_STUDY, "user", key, value))

    def set_trial_system_attr(self, trial_id: int, key: str, value: Any) -> None:
        super().set_trial_system_attr(trial_id, key, self._note(trial_id, "system", key, value))

    def set_trial_user_attr(self, trial_id: int, key: str, value: Any) -> None:
        super().set_trial_user_attr(trial_id, key, self._note(trial_id, "user", key, value))

    def _note(self, owner: int, kind: str, key: str, value: Any) -> Any:
        if self.turn:
            self.turn.written.append((owner, kind, key, value))
        return value


class _Study(optuna.Study):
    stopped = False

    def stop(self) -> None:
        """Optuna's own works only within `optimize`."""
        self.stopped = True


class _Memory:
    """The sampler and its study, after some turns."""

    def __init__(self, translation: Translation, pickled: str, saved_at: int) -> None:
        self._translation, self.sampler, self.saved_at = translation, from_text(pickled), saved_at
        self._verdicts: dict[int, Verdict] = {}
        self._attrs: dict[tuple[int, str], dict[str, Any]] = defaultdict(dict)
        self.stopped = False

    def remember(self, turn: _Turn) -> None:
        self._verdicts |= turn.told
        self.stopped |= turn.stops
        for owner, kind, key, value in turn.written:
            self._attrs[owner, kind][key] = value

    def news(self, trials: list[Trial]) -> dict[int, Verdict]:
        verdicts = {trial.number: self._verdict(trial) for trial in trials if not trial.running}
        return {number: each for number, each in verdicts.items() if each != self._verdicts.get(number)}

    def take(self, turn: _Turn, trials: list[Trial]) -> Point | None:
        """Tell the sampler of the trials that have ended, and ask it for a point, unless it stops first."""
        first = {number: each for number, each in turn.told.items() if number not in self._verdicts}
        # A study cannot revise a value, as a promoted trial needs, so each turn has a new one.
        storage = _Storage()
        optuna.create_study(storage=storage, study_name="search", directions=self._translation.directions)
        study = _Study("search", storage, self.sampler)
        for trial in trials:
            verdict = turn.told.get(trial.number) or self._verdicts.get(trial.number, RUNNING)
            ends_now = trial.number in first
            study.add_trial(
                self._freeze(
                    trial, RUNNING._replace(constraints=verdict.constraints) if ends_now else verdict
                )
            )
        for key, value in self._attrs[_STUDY, "system"].items():
            storage.set_study_system_attr(study._study_id, key, value)
        for key, value in self._attrs[_STUDY, "user"].items():
            study.set_user_attr(key, value)

        storage.turn = turn
        for number, verdict in first.items():
            study.tell(number, verdict.values or None, verdict.state)
        point = None if study.stopped else self._translation.ask(study)
        if storage.get_n_trials(study._study_id) > len(trials) + 1:
            raise ValueError("It adds trials of its own to the study, and those cannot be run")
        turn.stops = study.stopped
        return point

    def _verdict(self, trial: Trial) -> Verdict:
        verdict = self._translation.verdict(trial)
        # One that was complete may be a parent by now, so it keeps its state, with the worst values.
        if self._verdicts.get(trial.number, RUNNING).state is TrialState.COMPLETE:
            return verdict
        if math.isinf(trial.loss):
            return Verdict(TrialState.FAIL)
        return verdict if all(map(math.isfinite, verdict.values)) else Verdict(TrialState.PRUNED)

    def _freeze(self, trial: Trial, verdict: Verdict) -> FrozenTrial:
        frozen = self._translation.freeze(trial.point, verdict)
        given = {} if _is_a_turn(trial) else {"fixed_params": frozen.params}  # As `enqueue_trial` marks it.
        frozen.system_attrs = given | self._attrs[trial.number, "system"] | frozen.system_attrs
        frozen.user_attrs = self._attrs[trial.number, "user"]
        return frozen


class UsersSampler:
    def __init__(self, spec: SearchSpec) -> None:
        assert spec.sampler
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._given, self._translation = spec.sampler, Translation(spec)
        self._memory: _Memory | None = None
        self._declined: tuple[int, list[int]] | None = None  # How the search stood when it last had no point.

    def suggest(self, history: History) -> Suggestion:
        standing = len(history.trials), [trial.number for trial in history.trials if trial.running]
        if history.covered or standing == self._declined:
            return Suggestion(None)
        try:
            suggestion = self._suggest(history.trials)
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            cause = f"{type(error).__name__}: {str(error).rstrip('.')}.{other_optuna(self._given)}"
            raise SamplerFailed(cause) from error
        self._declined = standing if suggestion.point is None else None
        return suggestion

    def _suggest(self, trials: list[Trial]) -> Suggestion:
        # A turn that gives no proposal is not stored, so it must be forgotten here too.
        memory, self._memory = self._memory or self._recall(trials), None
        turn = _Turn(memory.news(trials))
        point = None if memory.stopped else memory.take(turn, trials)
        # With its last points under way, a grid offers those again. It is asked anew when one has ended.
        if point is None or any(trial.running and repr(trial.point) == repr(point) for trial in trials):
            return Suggestion(None)
        notes, state = {"trial": len(trials), "turn": to_text(turn)}, to_text(memory.sampler)
        if len(state) <= _STATE_PER_TRIAL * (len(trials) - memory.saved_at):
            notes["sampler"], memory.saved_at = state, len(trials)
        memory.remember(from_text(str(notes["turn"])))  # A copy, which the sampler cannot change later.
        self._memory = memory
        return Suggestion(point, notes)

    def _recall(self, trials: list[Trial]) -> _Memory:
        check_versions(self._given)
        turns = list(filter(_is_a_turn, trials))
        saved = [
            (self._given.pickled, -1),
            *((t.notes["sampler"], t.number) for t in turns if "sampler" in t.notes),
        ]
        memory = _Memory(self._translation, *saved[-1])
        for trial in turns:
            turn = from_text(trial.notes["turn"])
            if trial.number > memory.saved_at:
                memory.take(_Turn(turn.told), trials[: trial.number])
            memory.remember(turn)
        return memory


def _is_a_turn(trial: Trial) -> bool:
    """A first point has no notes, and a trial whose record is lost has another's."""
    return trial.notes.get("trial") == trial.number
