"""Deciding whether to retrain, and whether the result replaces the current model."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from tuneline.kubeflow.compile.search_inputs import SearchInputs
from tuneline.kubeflow.steps.context import Artifact, Step, digest, json_object
from tuneline.kubeflow.steps.training import score
from tuneline.kubeflow.verdicts import Verdict, write_verdict
from tuneline.models import ModelRegistry, Scores, Version, check_rule
from tuneline.params import encode
from tuneline.settings import load_settings
from tuneline.store import Store

# So that a recipe which was stored before these inputs existed still matches.
_COUNTED_IF_GIVEN = {
    each.name: each.default
    for each in fields(SearchInputs)
    if each.name not in ("experiment", "trainer", "max_trials", "max_duration")
}


def check_model(step: Step, name: str, force: bool, **inputs: Any) -> tuple[bool, str, str]:
    inputs["margin"] = float(inputs["margin"])  # On a cluster, 1.0 arrives as 1.
    check_rule(inputs["direction"], inputs["margin"])
    inputs = {key: value for key, value in inputs.items() if value != _COUNTED_IF_GIVEN.get(key)}
    if "warm_budget" in inputs:
        inputs["warm_budget"] = float(inputs["warm_budget"])
    settings = load_settings()
    recipe = digest([inputs, step.code, step.job_options, settings.image, *settings.requirements])
    registry = ModelRegistry()
    if (last := registry.last_decision(name)) is None:
        print(f"{name} has no version yet.")
        return True, encode({}), recipe
    changed = recipe != last.recipe
    since = "have changed" if changed else "are unchanged"
    print(f"The data, code and settings of {name} {since}. Version {last.current} is current.")
    current = registry.version(name, last.current)
    if not (changed or force):
        scores = ", ".join(
            f"{key} {value:.6g}" for key, value in current.metrics.items() if value is not None
        )
        message = f"The data, code and settings are as before, so version {last.current} stays"
        message += f", with {scores}." if scores else "."
        _record(
            step,
            model=name,
            outcome="unchanged",
            current=last.current,
            metrics=current.metrics,
            message=message,
        )
    return changed or force, encode(current.params), recipe


def promote(
    step: Step,
    name: str,
    model: Artifact,
    scores: str,
    metric: str,
    direction: str,
    margin: float,
    evaluator: str,
    dataset: Artifact | None,
    recipe: str,
) -> tuple[bool, int, str]:
    check_rule(direction, margin)
    registry = ModelRegistry()

    def score_again(current: Version) -> Scores:
        print(f"Scoring version {current.number} on the same data.")
        return score(step, evaluator, registry.uri(current), dataset, current.number)

    version = registry.add(
        name,
        Path(model.path),
        params=json_object(model.metadata.get("params", ""), "the model's params"),
        metrics=json_object(scores, "scores"),
        data_fingerprint=model.metadata.get("data_fingerprint", ""),
        run_id=step.run_id,
        key=step.identity,
        experiment_id=model.metadata.get("experiment_id", ""),
    )
    decision = registry.promote(
        name,
        version.number,
        metric=metric,
        direction=direction,
        margin=margin,
        score_current=score_again if evaluator else None,
        recipe=recipe,
    )
    print(decision.message)
    _record(
        step,
        model=name,
        outcome="promoted" if decision.outcome == "promoted" else "rejected",
        version=version.number,
        current=decision.current,
        metrics=version.metrics,
        message=decision.message,
    )
    return decision.outcome == "promoted", version.number, decision.message


def _record(step: Step, **verdict: Any) -> None:
    write_verdict(Store.open(load_settings()), step.run_id, Verdict(**verdict))
