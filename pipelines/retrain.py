"""The `retrain` pipeline."""

from kfp import dsl

from tuneline.components import check_model, evaluate, load_dataset, promote, train, tune
from tuneline.katib_experiments import DATA, EVALUATOR, TRAINER


@dsl.pipeline(name="retrain")
def retrain(
    name: str = "digits",
    data: str = DATA,
    trainer: str = TRAINER,
    evaluator: str = EVALUATOR,
    experiment: str = "digits-random",
    metric: str = "accuracy",
    direction: str = "maximize",
    margin: float = 0.0,
    force: bool = False,
    fixed: str = "",
    overrides: str = "",
    max_trials: int = 0,
    max_duration: str = "",
    accelerator: str = "cpu",
    spot: bool = False,
    hosts: int = 0,
    min_hosts: int = 0,
    options: str = "",
    code: str = "",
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
    warm_versions: int = 3,
    warm_budget: float = 0.33,
) -> None:
    """If the data, code or settings have changed: tune, train, and promote the model if it is better.

    Args:
        name: The model's name, as in `tuneline models list`.
        trainer: The `module:function` or command that tunes and trains.
        force: Train even if nothing has changed.
        accelerator: What all of the run's jobs get, such as gpu-l4.
        warm_versions: How many of the latest versions' searches to learn from. 0: none.
    """
    loaded = load_dataset(source=data, code=code)
    job: dict[str, object] = {"accelerator": accelerator, "options": options, "code": code}
    search = {
        "experiment": experiment,
        "fixed": fixed,
        "max_trials": max_trials,
        "max_duration": max_duration,
        "algorithm": algorithm,
        "trial_steps": trial_steps,
        "min_trial_steps": min_trial_steps,
        "max_total_steps": max_total_steps,
        "score": score,
        "when": when,
        "objectives": objectives,
        "constraints": constraints,
        "warm_start": warm_start,
        "warm_versions": warm_versions,
        "warm_budget": warm_budget,
    }
    training = {"trainer": trainer, "overrides": overrides, "hosts": hosts}
    rule = {"name": name, "evaluator": evaluator, "metric": metric, "direction": direction, "margin": margin}
    checked = check_model(
        fingerprint=loaded.outputs["fingerprint"], force=force, **job, **search, **training, **rule
    )

    job |= {"dataset": loaded.outputs["dataset"], "spot": spot}
    with dsl.If(checked.outputs["changed"] == True, name="changed"):  # noqa: E712
        initial = checked.outputs["params"]
        tuned = tune(trainer=trainer, initial=initial, model_name=name, engine=engine, **search, **job)
        found = {key: tuned.outputs[key] for key in ("params", "experiment_id")}
        model = train(min_hosts=min_hosts, **found, **training, **job).outputs["model"]
        scores = evaluate(evaluator=evaluator, model=model, **job).outputs["scores"]
        promote(model=model, scores=scores, recipe=checked.outputs["recipe"], **rule, **job)
