"""`SearchSpec`, the one form of a search. Python calls and Katib Experiments are both read into it."""

from typing import Annotated, Any

from pydantic import ConfigDict, PlainSerializer, PlainValidator

from tuneline.params.conditions import space_size
from tuneline.params.dimensions import Dimension, from_json, to_json
from tuneline.records import Constraint, Model, Objective

Point = dict[str, Any]
Setting = int | float | str
_StoredDimension = Annotated[
    Dimension,
    PlainValidator(lambda each: from_json(each) if isinstance(each, dict) else each),
    PlainSerializer(to_json),
]


class MedianStop(Model):
    """Stop a trial at its `start_step`-th report if it is behind, once enough trials have finished."""

    model_config = ConfigDict(frozen=True)

    min_trials_required: int = 3
    start_step: int = 4


class Earlier(Model):
    """What an earlier search found, in this one's space. It is kept here, so the other may be deleted."""

    id: str
    shared: list[str]  # The parameters that both have.
    rows: list[tuple[list[float], float, float | None]]  # As `Evidence` gives them; None where it failed.
    best: Point  # It is tried first.


class PickledSampler(Model):
    """One of Optuna's. Only the driver unpickles it."""

    name: str
    digest: str  # Unlike its pickle, the same in every process.
    pickled: str
    versions: dict[str, str]  # Of Optuna; and of Python, if the pickle holds code.


class SearchSpec(Model):
    """What to search, for what, how, and for how long. Whoever builds one has checked it."""

    model_config = ConfigDict(frozen=True)

    space: dict[str, _StoredDimension]
    objective: Objective
    other_objectives: list[Objective] = []
    constraints: list[Constraint] = []
    goal: float | None = None

    algorithm: str
    settings: dict[str, Setting] = {}  # The algorithm's, less the seed; `catalogue` lists them.
    sampler: PickledSampler | None = None  # With the algorithm "optuna".
    seed: int | None = None
    warm_start: list[Earlier] = []
    initial: list[Point] = []  # Tried first. A point may leave parameters out.
    median_stop: MedianStop | None = None
    trial_steps: int | None = None  # A full training. It turns halving on.
    min_trial_steps: int | None = None  # The first rung.

    max_trials: int | None = None
    max_total_steps: int | None = None
    max_failed_trials: int | None = None
    max_duration: float | None = None
    finish_running: bool = False

    @property
    def algorithm_name(self) -> str:
        """As the user knows it."""
        return self.sampler.name if self.sampler else self.algorithm

    @property
    def size(self) -> int | None:
        """How many different points there are; None if a dimension is continuous."""
        return space_size(self.space)

    @property
    def also(self) -> list[Objective | Constraint]:
        """What trials are judged by besides the first objective."""
        return [*self.other_objectives, *self.constraints]
