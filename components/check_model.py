"""The `check_model` component."""

from typing import NamedTuple

from tuneline.components._component import component


@component
def check_model(
    name: str,
    fingerprint: str,
    trainer: str = "",
    evaluator: str = "",
    experiment: str = "",
    fixed: str = "",
    overrides: str = "",
    max_trials: int = 0,
    max_duration: str = "",
    metric: str = "",
    direction: str = "maximize",
    margin: float = 0.0,
    hosts: int = 0,
    accelerator: str = "cpu",
    options: str = "",
    force: bool = False,
    code: str = "",
    run_id: str = "",
    step_name: str = "",
    algorithm: str = "",
    trial_steps: int = 0,
    min_trial_steps: int = 0,
    max_total_steps: int = 0,
    score: str = "",
    when: str = "",
    objectives: str = "",
    constraints: str = "",
    warm_start: str = "",
    warm_versions: int = 3,
    warm_budget: float = 0.33,
) -> NamedTuple("Outputs", [("changed", bool), ("params", str), ("recipe", str)]):  # type: ignore[valid-type]
    """Tell whether a model's data, code or settings differ from those of the version that was judged last.

    Every input counts as a setting, and so does the image. Pass what the later steps get.

    Args:
        name: The model's name.
        fingerprint: The load_dataset component's `fingerprint`.
        force: Report a change in any case.
        code: The hash of a code snapshot. Empty: the code is importable where it runs.
        run_id: Filled in by tuneline.
        step_name: Filled in by tuneline.

    Returns:
        changed: Whether there is anything to train.
        params: The current version's parameters as JSON text, or an empty object.
        recipe: A hash of the inputs, for the promote component.
    """
    inputs = dict(locals())
    from tuneline.kubeflow.steps import promotion, run_step

    return run_step(promotion.check_model, inputs)
