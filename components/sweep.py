"""The `sweep` component."""

from typing import NamedTuple

from kfp.dsl import HTML, Dataset, Input, Metrics, Output

from tuneline.components._component import component


@component
def sweep(
    command: str,
    args: str,
    metrics: Output[Metrics],
    report: Output[HTML],
    dataset: Input[Dataset] = None,
    minimize: str = "",
    maximize: str = "",
    max_concurrent: int = 0,
    accelerator: str = "cpu",
    spot: bool = False,
    options: str = "",
    code: str = "",
    run_id: str = "",
    step_name: str = "",
) -> NamedTuple("Outputs", [("params", str), ("results", str), ("batch_id", str)]):  # type: ignore[valid-type]
    """Run a command once for each set of values. The step fails if a task does.

    Args:
        command: A command with `{name}` places.
        args: JSON: an object of lists, whose product is run, or a list of objects.
        metrics: The winner's metrics.
        report: The sweep as one HTML page.
        dataset: Reaches every task as the local path `{data}`.
        minimize: The metric whose lowest value wins.
        maximize: The metric whose highest value wins.
        max_concurrent: How many tasks run at once. 0: the backend's default.
        accelerator: A name such as gpu-l4. The tasks hold it; this step does not.
        spot: Whether to use spot capacity.
        options: A JSON object of other options of `tuneline.run`, such as env, memory or retries.
        code: The hash of a code snapshot. Empty: the code is importable where it runs.
        run_id: Filled in by tuneline.
        step_name: Filled in by tuneline.

    Returns:
        params: The winner's values as JSON text, or an empty object if no metric is named.
        results: A JSON list of each task's args, metrics and output_uri.
        batch_id: The id for `tuneline status`.
    """
    inputs = dict(locals())
    from tuneline.kubeflow.steps import run_step, searches

    return run_step(searches.sweep, inputs, reads=["dataset"])
