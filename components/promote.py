"""The `promote` component."""

from typing import NamedTuple

from kfp.dsl import Dataset, Input, Model

from tuneline.components._component import component


@component
def promote(
    name: str,
    model: Input[Model],
    scores: str = "",
    metric: str = "",
    direction: str = "maximize",
    margin: float = 0.0,
    evaluator: str = "",
    dataset: Input[Dataset] = None,
    recipe: str = "",
    accelerator: str = "cpu",
    spot: bool = False,
    options: str = "",
    code: str = "",
    run_id: str = "",
    step_name: str = "",
) -> NamedTuple("Outputs", [("promoted", bool), ("version", int), ("message", str)]):  # type: ignore[valid-type]
    """Keep a model as a new version, and make it current if it beats the current one.

    Args:
        name: The name under which `tuneline models list` shows it.
        model: The new model.
        scores: The new model's scores, from the evaluate component.
        metric: The score that decides. Empty: promote in any case.
        direction: maximize or minimize.
        margin: By how much the new model must be better, in the metric's own unit.
        evaluator: Scores the current model on `dataset`. Empty: its stored scores count.
        dataset: The data on which the new model was scored.
        recipe: The check_model component's `recipe`, which is stored with the decision.
        accelerator: A name such as gpu-l4. The evaluator's job holds it; this step does not.
        spot: Whether to use spot capacity.
        options: A JSON object of other options of `tuneline.run`, such as env, memory or retries.
        code: The hash of a code snapshot. Empty: the code is importable where it runs.
        run_id: Filled in by tuneline.
        step_name: Filled in by tuneline.

    Returns:
        promoted: Whether the new model became current.
        version: The new model's version number.
        message: The decision and its figures, as a sentence.
    """
    inputs = dict(locals())
    from tuneline.kubeflow.steps import promotion, run_step

    return run_step(promotion.promote, inputs, reads=["model", "dataset"])
