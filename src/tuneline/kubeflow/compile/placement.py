"""Putting a KFP task of the user's on an accelerator."""

from typing import Any

from tuneline.accelerators import Accelerator, parse_accelerator, placement
from tuneline.errors import InputError, import_extra
from tuneline.files import warn
from tuneline.kubeflow.compile.compiler import current_settings
from tuneline.kubeflow.compile.pipeline_spec import STEPS_PACKAGE
from tuneline.runtime.guarded_step import guarded


def with_accelerator(task: Any, accelerator: str, *, spot: bool = False, provider: str | None = None) -> Any:
    """Give a task's own pod an accelerator's resources, node selectors and tolerations, and return the task.

    `provider` defaults to the profile's. A step is one pod, so an accelerator that spans hosts is refused.
    """
    kubernetes = import_extra("kfp.kubernetes", "pipelines", "with_accelerator")
    if not isinstance(accelerator, str):
        raise InputError(
            "with_accelerator needs a name such as 'gpu-l4' when the pipeline is compiled. To choose one at "
            "run time, pass the parameter to the train component's `accelerator`."
        )
    hardware = parse_accelerator(accelerator)
    if hardware.hosts > 1:
        raise InputError(
            f"{hardware.name} spans {hardware.hosts} hosts, and a pipeline step is one pod. "
            "Pass it to the train component's `accelerator` instead."
        )
    settings = current_settings()
    place = placement(hardware, spot, provider or settings.provider)
    if labels := place.contradictions(settings.node_selector):
        raise InputError(
            f"The profile's node selector {', '.join(labels)} contradicts {hardware.name}. Take it out, or "
            "make them agree. With gpu-any, the selector chooses the model."
        )
    for notice in place.notices:
        warn(notice)
    for resource, count in place.resources.items():
        task.set_accelerator_type(resource).set_accelerator_limit(count)
    for key, value in (settings.node_selector | place.selectors).items():
        kubernetes.add_node_selector(task, key, value)
    for toleration in place.tolerations:
        kubernetes.add_toleration(task, **toleration)
    if place.expressions:
        kubernetes.add_node_affinity(task, match_expressions=place.expressions)
    _guard(task, hardware)
    return task


def _guard(task: Any, hardware: Accelerator) -> None:
    """Make a Python step fail rather than train on the CPU. tuneline's own steps' jobs have that check."""
    container, check = task.container_spec, current_settings().check_accelerator
    command = " ".join(map(str, container.command or [])) if container else ""
    if hardware.kind == "cpu" or f"from {STEPS_PACKAGE}" in command:
        return
    if "kfp.dsl.executor_main" in command:
        container.command = guarded(container.command, hardware, check=check)
    elif check:
        warn(
            f"tuneline cannot check that the container of {task.name} uses {hardware.name}. On GKE its "
            "LD_LIBRARY_PATH must have /usr/local/nvidia/lib64."
        )
