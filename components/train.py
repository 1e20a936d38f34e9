"""The `train` component."""

from typing import NamedTuple

from kfp.dsl import Dataset, Input, Metrics, Model, Output

from tuneline.components._component import component


@component
def train(
    trainer: str,
    model: Output[Model],
    metrics: Output[Metrics],
    params: str = "",
    overrides: str = "",
    dataset: Input[Dataset] = None,
    hosts: int = 0,
    min_hosts: int = 0,
    accelerator: str = "cpu",
    spot: bool = False,
    options: str = "",
    code: str = "",
    run_id: str = "",
    step_name: str = "",
    experiment_id: str = "",
) -> NamedTuple("Outputs", [("job_id", str)]):  # type: ignore[valid-type]
    """Train in a job of its own, following its log.

    Args:
        trainer: A `module:function`, or a command with `{name}` places.
        model: The folder that the trainer filled, TUNELINE_OUTPUT_DIR.
        metrics: What the trainer reported or returned.
        params: A JSON object of parameters, such as the tune component's `params`.
        overrides: A JSON object of parameters that replace the tuned ones, such as more epochs.
        dataset: Reaches the trainer as the local path `data`.
        hosts: How many hosts train together. 0: as many as the accelerator has.
        min_hosts: How few hosts the job may shrink to when it loses some. 0: it waits for all.
        accelerator: A name such as gpu-l4. The job holds it; this step does not.
        spot: Whether to use spot capacity.
        options: A JSON object of other options of `tuneline.run`, such as env, memory or retries.
        code: The hash of a code snapshot. Empty: the code is importable where it runs.
        run_id: Filled in by tuneline.
        step_name: Filled in by tuneline.
        experiment_id: The search that gave `params`. A command loses the arguments of its inactive
            parameters, and a promoted model records it, so that later searches learn from it.

    Returns:
        job_id: The id for `tuneline status`.
    """
    inputs = dict(locals())
    from tuneline.kubeflow.steps import run_step, training

    return run_step(training.train, inputs, reads=["dataset"])
