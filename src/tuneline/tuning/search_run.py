"""The record of a search as it was submitted."""

import copy
import time
from typing import Any, Self

from tuneline.options import EngineName
from tuneline.outcomes import State
from tuneline.params import Choice, grid_size
from tuneline.records import Reopening, Run, RunStatus, TaskStatus
from tuneline.tuning.algorithms.axes import position_of
from tuneline.tuning.experiment.importing import to_spec
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.spec import SearchSpec

_NEAR_A_BOUND = 0.01  # Of the range.


class SearchRun(Run):
    spec: SearchSpec
    engine: EngineName
    adopted: bool = False  # Someone else made its Experiment, which is only read.
    template: str | None = None  # The stored template whose trainer such an Experiment runs.

    @property
    def out_of_time(self) -> bool:
        return self.spec.max_duration is not None and self.seconds_at(time.time()) > self.spec.max_duration

    def seconds_at(self, moment: float) -> float:
        """How long it has run by then. The time between an end and a resume does not count."""
        since, before = (self.resumed.time, self.resumed.seconds) if self.resumed else (self.created, 0)
        return before + max(moment - since, 0)

    def after(self, reopening: Reopening) -> Self:
        spec, manifest = self.spec.model_copy(update=reopening.limits), copy.deepcopy(self.experiment)
        if manifest:
            counts = {"maxTrialCount": spec.max_trials, "maxFailedTrialCount": spec.max_failed_trials}
            manifest["spec"] |= {name: count for name, count in counts.items() if count is not None}
            if spec.goal is None:
                manifest["spec"]["objective"].pop("goal", None)
        return super().after(reopening).model_copy(update={"spec": spec, "experiment": manifest})

    def first_status(self) -> RunStatus:
        return super().first_status().model_copy(update={"trial_steps": self.spec.trial_steps})

    def doubts_about(self, winner: TaskStatus) -> list[str]:
        spec, doubts = self.spec, []
        if spec.trial_steps and not winner.is_whole(spec.trial_steps):
            doubts.append(
                f"No trial was trained to the end: the winner stopped at step {winner.step} of "
                f"{spec.trial_steps}. If others failed, mend that; or else raise the budget."
            )
        if winner.state is State.EARLY_STOPPED:
            doubts.append(
                f"The winner was stopped at step {winner.step}, so whatever it saves after its last step is "
                "missing from its outputs."
            )
        if bounds := [
            f"{name}={winner.params[name]:g}" for name in spec.space if self._on_a_bound(name, winner)
        ]:
            doubts.append(
                f"The winner lies on a bound of the space: {', '.join(bounds)}. "
                "A better value may lie beyond it, so widen the range if you can."
            )
        return doubts

    def _on_a_bound(self, name: str, winner: TaskStatus) -> bool:
        dimension, value = self.spec.space[name], winner.params.get(name)
        if isinstance(dimension, Choice) or not isinstance(value, int | float):
            return False
        if name == self.spec.settings.get("resource_name"):  # Hyperband sets it, and always ends at the top.
            return False
        if size := grid_size(dimension):
            return size > 2 and not dimension.low < value <= dimension.high - (dimension.step or 0) * 0.999
        return not _NEAR_A_BOUND < position_of(dimension, value) < 1 - _NEAR_A_BOUND

    @classmethod
    def _from_format_1(cls, fields: dict[str, Any]) -> dict[str, Any]:
        experiment, adopted = Experiment(fields["experiment"]), fields.get("fingerprint") == "adopted"
        limits: dict[str, Any] = {
            name: fields[name] for name in ("initial", "max_duration", "finish_running") if name in fields
        }
        return super()._from_format_1(fields) | {
            "spec": to_spec(experiment, lenient=adopted).model_copy(update=limits),
            "strategies": experiment.strategies,
            "adopted": adopted,
        }
