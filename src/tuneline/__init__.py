"""Tune, train and retrain models with Kubeflow Pipelines and Katib, on a laptop or a cluster."""

from typing import TYPE_CHECKING

from tuneline import lazy
from tuneline.version import __version__ as __version__

__all__ = [
    "BatchError",
    "BatchHandle",
    "Choice",
    "Data",
    "Experiment",
    "ExperimentFailed",
    "ExperimentHandle",
    "Float",
    "InputError",
    "Int",
    "JobHandle",
    "KatibController",
    "Result",
    "SetupError",
    "State",
    "TaskFailed",
    "TunelineError",
    "WaitTimeout",
    "attach",
    "attach_batch",
    "list_runs",
    "map",
    "report",
    "run",
    "tune",
    "tune_async",
]

# Names load on first use, so that `import tuneline` costs a training script nothing.
_HOMES = {
    "errors": "BatchError ExperimentFailed InputError SetupError TaskFailed TunelineError WaitTimeout",
    "jobs.batches": "BatchHandle",
    "jobs.commands": "map",
    "jobs.data": "Data",
    "jobs.decorator": "run",
    "jobs.job": "JobHandle",
    "params": "Choice Float Int",
    "records": "State",
    "runs": "attach attach_batch list_runs",
    "runtime.reporting": "report",
    "tuning.api": "tune tune_async",
    "tuning.controller": "KatibController",
    "tuning.experiment.manifest": "Experiment",
    "tuning.experiment_handle": "ExperimentHandle",
    "tuning.result": "Result",
}
_MODULES = "checkpoints elastic keras kubeflow models reports"

if TYPE_CHECKING:
    from tuneline import checkpoints as checkpoints
    from tuneline import elastic as elastic
    from tuneline import keras as keras
    from tuneline import kubeflow as kubeflow
    from tuneline import models as models
    from tuneline import reports as reports
    from tuneline.errors import (
        BatchError,
        ExperimentFailed,
        InputError,
        SetupError,
        TaskFailed,
        TunelineError,
        WaitTimeout,
    )
    from tuneline.jobs.batches import BatchHandle
    from tuneline.jobs.commands import map
    from tuneline.jobs.data import Data
    from tuneline.jobs.functions import run
    from tuneline.jobs.job import JobHandle
    from tuneline.params import Choice, Float, Int
    from tuneline.records import State
    from tuneline.runs import attach, attach_batch, list_runs
    from tuneline.runtime.reporting import report
    from tuneline.tuning.api import tune, tune_async
    from tuneline.tuning.controller import KatibController
    from tuneline.tuning.experiment.manifest import Experiment
    from tuneline.tuning.experiment_handle import ExperimentHandle
    from tuneline.tuning.result import Result
else:
    __getattr__, __dir__ = lazy.loader(__name__, _HOMES, _MODULES), __all__.copy
