"""The `experiment_result` component."""

from typing import NamedTuple

from kfp.dsl import HTML, Metrics, Output

from tuneline.components._component import component


@component
def experiment_result(
    name: str,
    metrics: Output[Metrics],
    report: Output[HTML],
    timeout: str = "",
    run_id: str = "",
    step_name: str = "",
) -> NamedTuple("Outputs", [("params", str), ("objective", float), ("experiment_id", str)]):  # type: ignore[valid-type]
    """Wait for an existing Experiment, such as one from the Katib UI, and give its best parameters.

    Args:
        name: The Experiment's name or id. It goes on if this run is stopped.
        metrics: The best trial's metrics.
        report: The search as one HTML page.
        timeout: A time such as 2h, after which this step fails. Empty: no limit.
        run_id: Filled in by tuneline.
        step_name: Filled in by tuneline.

    Returns:
        params: The best parameters, typed, as JSON text.
        objective: The best trial's objective.
        experiment_id: The id for `tuneline status`.
    """
    inputs = dict(locals())
    from tuneline.kubeflow.steps import run_step, searches

    return run_step(searches.experiment_result, inputs)
