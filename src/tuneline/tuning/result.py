"""A search's typed result."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import PrivateAttr

from tuneline.arguments import type_checked
from tuneline.errors import ExperimentFailed
from tuneline.jobs.handles import download_outputs, output_prefix
from tuneline.jobs.notebook import status_html
from tuneline.layout import RunFolder
from tuneline.params import bind
from tuneline.records import RunStatus, TaskStatus
from tuneline.tuning.search_run import SearchRun
from tuneline.tuning.to_frame import to_frame

if TYPE_CHECKING:
    import optuna
    import pandas


@dataclass(frozen=True)
class ObjectiveValue:
    name: str
    value: float | None


class Trial(TaskStatus):
    """A trial's status, and its learning curves."""

    _folder: RunFolder = PrivateAttr()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TaskStatus) and self.model_dump() == other.model_dump()

    @classmethod
    def of(cls, status: TaskStatus, folder: RunFolder) -> "Trial":
        trial = cls.model_construct(**dict(status))
        trial._folder = folder
        return trial

    @property
    def curves(self) -> dict[str, list[tuple[float, float | None]]]:
        """Each metric's steps and values, read from the store. None stands for NaN or an infinity."""
        shown = self._folder.measurements(self.name, self.attempts)
        return {name: series.curve for name, series in shown.metrics.items()}


@dataclass(frozen=True)
class Result:
    """What a search learnt. `params` are the best trial's, typed as the space declares them."""

    id: str
    params: dict[str, Any]
    objective: ObjectiveValue
    best_trial: str | None
    trials: list[Trial] = field(repr=False)
    status: RunStatus = field(repr=False)
    folder: RunFolder = field(repr=False, compare=False)

    @classmethod
    def of(cls, status: RunStatus, folder: RunFolder) -> "Result":
        best = status.best_task
        objective = ObjectiveValue(status.objective.name if status.objective else "", status.best_value)
        params, name = (best.params, best.name) if best else ({}, None)
        return cls(
            status.id,
            params,
            objective,
            name,
            [Trial.of(task, folder) for task in status.tasks],
            status,
            folder,
        )

    @property
    def front(self) -> list[Trial]:
        """The feasible trials that no other beats on every objective, from the best on the first."""
        return [Trial.of(task, self.folder) for task in self.status.front]

    @property
    def warnings(self) -> list[str]:
        """Where tuneline had to guess, and signs that the winner may not be what it seems."""
        return self.status.warnings

    @property
    def output_uri(self) -> str:
        """Where the files that the best trial wrote to `TUNELINE_OUTPUT_DIR` are."""
        return self.folder.store.uri(output_prefix(self.folder, self._winner))

    @type_checked
    def download(self, target: str | os.PathLike[str] | None = None) -> Path:
        """A local folder with those files."""
        return download_outputs(self.folder, self._winner, target)

    @type_checked
    def bind(self, target: Callable[..., Any]) -> Any:
        """The parameters as a dataclass, or as a function's keyword arguments. Annotations set the types."""
        return bind(self.params, target)

    def to_dataframe(self) -> "pandas.DataFrame":
        """A row for each trial, with its state, parameters, metrics and times. It needs pandas."""
        return to_frame(self.status, self.folder.run_as(SearchRun).spec.space)

    def to_optuna(
        self, storage: "str | optuna.storages.BaseStorage | None" = None, study_name: str | None = None
    ) -> "optuna.Study":
        """A new study with these trials: in memory, or in a `storage` such as `"sqlite:///studies.db"`."""
        from tuneline.tuning.to_study import to_study  # Optuna takes a second to import.

        return to_study(self.status, self.folder, storage, study_name or self.id)

    def _repr_html_(self) -> str:
        return status_html(self.status)

    @property
    def _winner(self) -> TaskStatus:
        if self.status.best_task is None:
            raise ExperimentFailed(f"{self.id} has no usable trial. See why with: tuneline status {self.id}")
        return self.status.best_task
