"""The `tune` component."""

from typing import NamedTuple

from kfp.dsl import HTML, Dataset, Input, Metrics, Output

from tuneline.components._component import component


@component
def tune(
    experiment: str,
    metrics: Output[Metrics],
    report: Output[HTML],
    trainer: str = "",
    dataset: Input[Dataset] = None,
    fixed: str = "",
    initial: str = "",
    max_trials: int = 0,
    max_duration: str = "",
    accelerator: str = "cpu",
    spot: bool = False,
    options: str = "",
    code: str = "",
    run_id: str = "",
    step_name: str = "",
    algorithm: str = "",
    trial_steps: int = 0,
    min_trial_steps: int = 0,
    max_total_steps: int = 0,
    score: str = "",
    engine: str = "",
    when: str = "",
    objectives: str = "",
    constraints: str = "",
    warm_start: str = "",
    model_name: str = "",
    warm_versions: int = 3,
    warm_budget: float = 0.33,
    resume: str = "",
) -> NamedTuple("Outputs", [("params", str), ("objective", float), ("experiment_id", str)]):  # type: ignore[valid-type]
    """Run a Katib Experiment, on Katib or the embedded engine, and give its best parameters.

    Args:
        experiment: A Katib Experiment as JSON or YAML, or the name of a shipped one.
        metrics: The best trial's metrics.
        report: The search as one HTML page.
        trainer: The `module:function` or command that each trial runs. Empty: the Experiment's own trial.
        dataset: Reaches every trial as the local path `data`.
        fixed: A JSON object of parameters that every trial gets.
        initial: A JSON object of parameters to try first. Ignored unless they lie in the search space.
        max_trials: Replaces the Experiment's maxTrialCount, unless it is 0.
        max_duration: A time such as 2h, after which the best so far is taken.
        accelerator: A name such as gpu-l4. The trials hold it; this step does not.
        spot: Whether to use spot capacity.
        options: A JSON object of other options of `tuneline.run`, such as env, memory or retries.
        code: The hash of a code snapshot. Empty: the code is importable where it runs.
        run_id: Filled in by tuneline.
        step_name: Filled in by tuneline.
        algorithm: Replaces the Experiment's algorithm, and keeps its seed. `auto` needs the embedded engine.
        trial_steps: The steps of a full training. It turns on halving, which needs the embedded engine.
        min_trial_steps: The step at which trials are first compared.
        max_total_steps: The steps that all trials together may run. It needs the embedded engine.
        score: Which of the objective's values counts: best, last or mean. Empty: the Experiment's choice.
        engine: embedded or katib. Empty: the profile's, which on a cluster is Katib.
        when: A JSON object of conditions, such as {"momentum": {"optimizer": "sgd"}}. It needs the
            embedded engine.
        objectives: A JSON object of metrics and their directions, with the Experiment's objective first.
            It needs the embedded engine.
        constraints: A bound such as megabytes <= 50, or a JSON list of them. It needs the embedded engine.
        warm_start: The id of an earlier search to learn from, or a JSON list. It needs the embedded engine.
        model_name: Learn from the searches behind this model's latest versions too, where that can be done.
        warm_versions: From how many of them. 0: from none.
        warm_budget: The share of its budget that `auto` spends once it has learnt from earlier versions.
        resume: The id of a search to go on with, in its stored code and data. max_trials, max_total_steps
            and max_duration are then its new totals, and experiment is the same as before, or empty.

    Returns:
        params: The best and the fixed parameters, typed, as JSON text. An inactive one is absent.
        objective: The best trial's objective.
        experiment_id: The id for `tuneline status`.
    """
    inputs = dict(locals())
    from tuneline.kubeflow.steps import run_step, searches

    return run_step(searches.tune, inputs, reads=["dataset"])
