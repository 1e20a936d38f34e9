"""Ready pipelines. With no parameters, both train a classifier for handwritten digits."""

from tuneline.errors import import_extra

import_extra("kfp", "pipelines", "Using tuneline's pipelines")

from tuneline.pipelines.retrain import retrain  # noqa: E402
from tuneline.pipelines.tune_and_train import tune_and_train  # noqa: E402

__all__ = ["retrain", "tune_and_train"]
