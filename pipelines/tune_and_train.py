"""The `tune_and_train` pipeline."""

from typing import NamedTuple

from kfp import dsl
from kfp.dsl import HTML, Model

from tuneline.components import evaluate, load_dataset, train, tune
from tuneline.katib_experiments import DATA, EVALUATOR, TRAINER

Outputs = NamedTuple("Outputs", [("params", str), ("scores", str), ("model", Model), ("report", HTML)])  # noqa: UP014


@dsl.pipeline(name="tune-and-train")
def tune_and_train(
    data: str = DATA,
    trainer: str = TRAINER,
    evaluator: str = EVALUATOR,
    experiment: str = "digits-random",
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
    resume: str = "",
) -> Outputs:
    """Load data, tune, train with the best hyperparameters, and evaluate the model.

    Args:
        trainer: The `module:function` or command of each trial and of the final training.
        accelerator: What trials, training and evaluation run on, such as gpu-l4.
    """
    dataset = load_dataset(source=data, code=code).outputs["dataset"]
    job = {"dataset": dataset, "accelerator": accelerator, "spot": spot, "options": options, "code": code}
    tuned = tune(
        experiment=experiment,
        trainer=trainer,
        fixed=fixed,
        max_trials=max_trials,
        max_duration=max_duration,
        algorithm=algorithm,
        trial_steps=trial_steps,
        min_trial_steps=min_trial_steps,
        max_total_steps=max_total_steps,
        score=score,
        engine=engine,
        when=when,
        objectives=objectives,
        constraints=constraints,
        warm_start=warm_start,
        resume=resume,
        **job,
    )
    found = {key: tuned.outputs[key] for key in ("params", "experiment_id")}
    trained = train(trainer=trainer, overrides=overrides, hosts=hosts, min_hosts=min_hosts, **found, **job)
    scored = evaluate(evaluator=evaluator, model=trained.outputs["model"], **job)
    return Outputs(
        found["params"], scored.outputs["scores"], trained.outputs["model"], tuned.outputs["report"]
    )
