"""A search as a pandas frame, with a row for each trial."""

from collections.abc import Mapping, Sequence
from typing import Any

from tuneline.errors import import_extra
from tuneline.params import Choice, Dimension, Int
from tuneline.records import RunStatus

_DTYPES = {bool: "boolean", int: "Int64", float: "float64", str: "string"}


def to_frame(status: RunStatus, space: Mapping[str, Dimension]) -> Any:
    pandas = import_extra("pandas", "dataframe", "to_dataframe")
    tasks, front = status.tasks, {task.name for task in status.front}

    def column(values: Sequence[Any], dtype: str) -> Any:
        return pandas.Series(values, dtype=dtype)

    def times(seconds: Sequence[float | None]) -> Any:
        return pandas.to_datetime(column(seconds, "float64"), unit="s", utc=True).astype(
            "datetime64[ns, UTC]"
        )

    first = {
        "trial": column([task.name for task in tasks], "string"),
        "state": column([task.state.value for task in tasks], "string"),
    }
    last = {
        "best": column([place == status.best for place in range(len(tasks))], "bool"),
        "front": column([task.name in front for task in tasks], "bool"),
        "steps": column([task.steps for task in tasks], "int64"),
        "attempts": column([task.attempts for task in tasks], "int64"),
        "started": times([task.started for task in tasks]),
        "finished": times([task.finished for task in tasks]),
        "duration": pandas.to_timedelta(column([task.seconds for task in tasks], "float64"), unit="s"),
        "reason": column([task.reason and task.reason.value for task in tasks], "string"),
        "message": column([task.message or None for task in tasks], "string"),
    }
    if status.constraints:
        excesses = (status.excess(task) for task in tasks)
        last = {"feasible": column([None if gap is None else not gap for gap in excesses], "boolean")} | last

    goals = [*(each.name for each in status.objectives), *(each.name for each in status.constraints)]
    metrics = dict.fromkeys([*goals, *sorted({name for task in tasks for name in task.metrics})])
    taken, own = {*first, *last, *space, *metrics}, {*first, *last}

    def label(name: str, prefix: str, clashes: bool) -> str:
        while clashes:
            clashes = (name := prefix + name) in taken
        return name

    for name, dimension in space.items():
        values = [task.params.get(name) for task in tasks]
        first[label(name, "param_", name in own)] = column(values, _dtype(dimension))
    for name in metrics:
        values = [task.metrics.get(name) for task in tasks]
        first[label(name, "metric_", name in own or name in space)] = column(values, "float64")
    return pandas.DataFrame(first | last)


def _dtype(dimension: Dimension) -> str:
    """It follows from the space, so that it is the same whichever values were tried."""
    if not isinstance(dimension, Choice):
        return "Int64" if isinstance(dimension, Int) else "float64"
    kinds = {type(value) for value in dimension.values if value is not None}
    if kinds == {int, float}:
        return "float64"
    return _DTYPES.get(kinds.pop(), "object") if len(kinds) == 1 else "object"
