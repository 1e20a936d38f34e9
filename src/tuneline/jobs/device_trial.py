"""Tries an accelerator as a task would meet it: in a real job, with the profile's image and requirements."""

import tempfile
from typing import Literal, Unpack

from tuneline.accelerators import parse_accelerator
from tuneline.durations import spell
from tuneline.errors import InputError, SetupError, WaitTimeout
from tuneline.jobs.functions import TaskFunction
from tuneline.options import SettingsOptions
from tuneline.outcomes import State
from tuneline.runtime.child.device_probe import try_frameworks
from tuneline.settings import load_settings


def try_accelerator(
    name: str, limit: float, **given: Unpack[SettingsOptions]
) -> tuple[Literal["ok", "warning"], str]:
    """What was found. Raises `SetupError` if a task could not use it. It leaves nothing."""
    accelerator = parse_accelerator(name)
    if accelerator.kind == "cpu":
        raise InputError("There is nothing to try on cpu. Name a GPU or a TPU: see tuneline accelerators")
    if load_settings(**given).backend != "kubernetes":
        raise InputError("An accelerator is tried on a cluster. Add --backend kubernetes, or its --profile.")
    with tempfile.TemporaryDirectory() as no_code:
        options = {**given, "accelerator": name, "check_accelerator": True, "code_dir": no_code}
        job = TaskFunction(try_frameworks, options).run_async()
    try:
        status = job.follow(limit)
        if status.state is not State.SUCCEEDED:
            raise SetupError(
                next((each.message for each in status.tasks), "") or status.message, reason=status.reason
            )
        return verdict(accelerator.name, job.result())
    except WaitTimeout:
        status = job.status()
        cause = status.message or "A new node may need a longer --timeout."
        raise SetupError(f"Its task is still {status.state} after {spell(limit)}. {cause}") from None
    finally:
        job.delete()


def verdict(name: str, found: dict[str, tuple[bool, str]]) -> tuple[Literal["ok", "warning"], str]:
    if not found:
        return "warning", f"A pod gets {name}, but has neither jax nor torch to try it with."
    message = " ".join(
        f"{framework} computes on {said}." if works else f"{framework} cannot use {name}. {said}"
        for framework, (works, said) in found.items()
    )
    usable = [works for works, _ in found.values()]
    if not any(usable):
        raise SetupError(message, reason="NoAccelerator")
    return "ok" if all(usable) else "warning", message
