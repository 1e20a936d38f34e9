"""The exit handler that a pipeline gets on a server, with `notify_secret`."""

from kfp import dsl

from tuneline.components._component import component


@component
def tuneline_announce(pipeline: str = "", run_id: str = "", step_name: str = "") -> None:
    from tuneline.kubeflow.steps import announcement

    announcement.announce(pipeline, run_id)


@dsl.pipeline
def announcing() -> None:
    tuneline_announce()
