"""tuneline's components in a pipeline of your own, beside a step of your own. In this folder:

tuneline pipeline run pipeline.py:houses
tuneline models list
"""

from kfp import dsl

from tuneline.components import evaluate, load_dataset, promote, train, tune, with_accelerator


@dsl.component(base_image="python:3.12-slim")
def announce(params: str, decision: str) -> str:
    import json

    penalty = json.loads(params)["penalty"]
    return f"Trained with a penalty of {penalty:.3g}. {decision}"


@dsl.pipeline
def houses(experiment: str = "search.yaml", code: str = "") -> str:
    dataset = load_dataset(source="houses:load", code=code).outputs["dataset"]
    shared = {"dataset": dataset, "code": code}
    params = tune(experiment=experiment, trainer="houses:train", **shared).outputs["params"]
    trained = train(trainer="houses:train", params=params, **shared).set_retry(2)
    model = trained.outputs["model"]
    scores = evaluate(evaluator="houses:evaluate", model=model, **shared).outputs["scores"]
    rule = {"metric": "error", "direction": "minimize", "margin": 0.01, "evaluator": "houses:evaluate"}
    promoted = promote(name="houses", model=model, scores=scores, **rule, **shared)

    announced = announce(params=params, decision=promoted.outputs["message"])
    with_accelerator(announced, "cpu", spot=True)
    return announced.output
