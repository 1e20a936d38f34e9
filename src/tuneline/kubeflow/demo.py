"""The demo: the `tune_and_train` pipeline with a halving search, run here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuneline.errors import import_extra
from tuneline.kubeflow.compile.compiler import compile_pipeline
from tuneline.kubeflow.compile.parameters import prepare
from tuneline.kubeflow.local.local_run import run_local
from tuneline.settings import Settings

# Twelve candidates, for the epochs of four full trainings.
_SEARCH = {
    "engine": "embedded",
    "algorithm": "auto",
    "max_trials": 12,
    "trial_steps": 20,
    "min_trial_steps": 2,
    "max_total_steps": 80,
}


@dataclass(frozen=True)
class Demo:
    params: dict[str, Any]
    scores: dict[str, float]
    model: str
    report: str


def run_demo(settings: Settings) -> Demo:
    """Tune, train and evaluate the digits classifier. The steps run here, and their jobs on the backend."""
    import_extra("kfp", "all", "The demo")
    if settings.backend == "local":
        import_extra("jax", "all", "The demo")
    spec = compile_pipeline("tune_and_train", settings)
    outputs = run_local(spec, prepare(spec, _SEARCH, settings), settings)
    return Demo(
        outputs["params"],
        outputs["scores"],
        str(next(Path(outputs["model"]).glob("*.keras"))),
        outputs["report"],
    )
