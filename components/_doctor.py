"""The pipeline that `tuneline doctor` runs."""

from kfp import dsl

from tuneline.components._component import component


@component
def self_check(key: str, run_id: str = "", step_name: str = "") -> None:
    inputs = dict(locals())
    from tuneline.kubeflow.steps import run_step, self_check

    run_step(self_check.self_check, inputs)


@dsl.pipeline(name="tuneline-doctor")
def doctor(key: str) -> None:
    self_check(key=key)
