"""The `evaluate` component."""

from typing import NamedTuple

from kfp.dsl import Dataset, Input, Metrics, Model, Output

from tuneline.components._component import component


@component
def evaluate(
    evaluator: str,
    model: Input[Model],
    metrics: Output[Metrics],
    dataset: Input[Dataset] = None,
    accelerator: str = "cpu",
    spot: bool = False,
    options: str = "",
    code: str = "",
    run_id: str = "",
    step_name: str = "",
) -> NamedTuple("Outputs", [("scores", str)]):  # type: ignore[valid-type]
    """Score a model, in a job of its own.

    Args:
        evaluator: A `module:function` or a command, which returns, reports or prints metrics.
        model: Reaches the evaluator as the local folder `model`.
        metrics: The scores, for the KFP UI.
        dataset: Reaches the evaluator as the local path `data`.
        accelerator: A name such as gpu-l4. The job holds it; this step does not.
        spot: Whether to use spot capacity.
        options: A JSON object of other options of `tuneline.run`, such as env, memory or retries.
        code: The hash of a code snapshot. Empty: the code is importable where it runs.
        run_id: Filled in by tuneline.
        step_name: Filled in by tuneline.

    Returns:
        scores: The same scores as JSON text. One that is not finite is null.
    """
    inputs = dict(locals())
    from tuneline.kubeflow.steps import run_step, training

    return run_step(training.evaluate, inputs, reads=["model", "dataset"])
