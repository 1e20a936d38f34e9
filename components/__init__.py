"""Kubeflow Pipelines components. `docs/components.md` lists their inputs and outputs."""

from tuneline.errors import import_extra

import_extra("kfp", "pipelines", "Using tuneline's components")

from tuneline.components.check_model import check_model  # noqa: E402
from tuneline.components.evaluate import evaluate  # noqa: E402
from tuneline.components.experiment_result import experiment_result  # noqa: E402
from tuneline.components.load_dataset import load_dataset  # noqa: E402
from tuneline.components.promote import promote  # noqa: E402
from tuneline.components.sweep import sweep  # noqa: E402
from tuneline.components.train import train  # noqa: E402
from tuneline.components.tune import tune  # noqa: E402
from tuneline.kubeflow.compile.placement import with_accelerator  # noqa: E402

__all__ = [
    "check_model",
    "evaluate",
    "experiment_result",
    "load_dataset",
    "promote",
    "sweep",
    "train",
    "tune",
    "with_accelerator",
]
