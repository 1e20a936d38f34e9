"""Two public sets of learning curves, as tasks to search. docs/search.md gives their sources and credits."""

import json
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from tuneline import Float, Int
from tuneline.tuning.algorithms.axes import point_at, position_of

TASKS = 12  # In each set.


class Task:
    """`losses(point)` is a whole training's curve, and `references` are the losses of random points."""

    def regret(self, losses):
        """After each loss: 0 if the best so far equals the best reference, and 1 if it is their median."""
        best, median = self.references.min(), np.median(self.references)
        # Until there is a finite loss, a search is as badly off as with a poor random point.
        poor = np.quantile(self.references[np.isfinite(self.references)], 0.9)
        so_far = np.fmin.accumulate(np.fmin(losses, poor))
        return (so_far - best) / (median - best)


class LCBench(Task):
    """A surrogate of MLPs on OpenML tasks: smooth, and free of noise."""

    steps = 51
    space = {
        "batch_size": Int(16, 512, log=True),
        "learning_rate": Float(1e-4, 0.1, log=True),
        "momentum": Float(0.1, 0.99),
        "weight_decay": Float(1e-5, 0.1),
        "num_layers": Int(1, 5),
        "max_units": Int(64, 1024, log=True),
        "max_dropout": Float(0, 1),
    }
    _IDS = (3945, 126025, 146212, 167152, 167181, 167190, 168329, 168335, 168910, 189865, 189905, 189909)

    def __init__(self, data: Path, number: int):
        self._model = _surrogate(data / "lcbench" / "model.onnx")
        codes = json.loads((data / "lcbench" / "encoding.json").read_text())["OpenML_task_id"]
        self._code = codes[str(self._IDS[number])]

    def losses(self, point):
        # Epoch 1 is the untrained model.
        return self._outcomes([(epoch, point) for epoch in range(2, self.steps + 2)])[:, 0].tolist()

    def error_and_seconds(self, point):
        """Of a whole training."""
        return self._outcomes([(self.steps + 1, point)])[0].tolist()

    @cached_property
    def random_outcomes(self):
        draws = np.random.default_rng(0).random((2000, len(self.space)))
        return self._outcomes([(self.steps + 1, point_at(self.space, each)) for each in draws])

    @property
    def references(self):
        return self.random_outcomes[:, 0]

    def _outcomes(self, rows):
        inputs = np.array([[epoch, *(point[name] for name in self.space)] for epoch, point in rows], "f4")
        (outputs,) = self._model.run(
            None, {"x_cat": np.full((len(rows), 1), self._code, "i4"), "x_cont": inputs}
        )
        return np.column_stack([100 - outputs[:, 1].astype(float), outputs[:, 0]])


class TaskSet(Task):
    """Real validation losses of RNNs, noisy and sometimes diverging. A point gets its nearest row's."""

    steps = 50
    space = {
        "learning_rate": Float(1e-8, 10, log=True),
        "one_minus_beta1": Float(1e-4, 1, log=True),
        "one_minus_beta2": Float(1e-6, 1, log=True),
        "epsilon": Float(1e-10, 1e3, log=True),
        "l1": Float(1e-8, 10, log=True),
        "l2": Float(1e-8, 10, log=True),
        "linear_decay": Float(1e-7, 1e-4, log=True),
        "exponential_decay": Float(1e-6, 1e-3, log=True),
    }

    def __init__(self, data: Path, number: int):
        with np.load(data / "taskset" / "curves.npz") as arrays:
            rows, self._curves = arrays["params"][number], arrays["loss"][number].astype(float)
        rows[:, 1:3] = 1 - rows[:, 1:3]
        self._rows = np.array([self._positions(row) for row in rows])
        self.references = np.fmin.reduce(self._curves, axis=1, initial=np.inf)

    def losses(self, point):
        gaps = self._rows - self._positions(point[name] for name in self.space)
        return self._curves[np.square(gaps).sum(axis=1).argmin()].tolist()

    def _positions(self, values):
        return [position_of(each, value) for each, value in zip(self.space.values(), values, strict=True)]


@cache
def open_task(kind, data: Path, number: int):
    return kind(data, number)


@cache
def _surrogate(path: Path):
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
