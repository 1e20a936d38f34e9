"""Make a pipeline ready for a Kubeflow Pipelines server, refusing what could only stall or fail there."""

import os
from collections.abc import Mapping
from typing import Any

from tuneline.errors import SetupError
from tuneline.kubeflow.client.server import Server
from tuneline.kubeflow.compile.compiler import compile_pipeline
from tuneline.kubeflow.compile.parameters import prepare
from tuneline.kubeflow.compile.pipeline_spec import NO_IMAGE, Spec

CodeDir = str | os.PathLike[str] | None


def compile_for_server(
    pipeline: Any, values: Mapping[str, Any] | None, server: Server, code_dir: CodeDir, **purpose: bool
) -> tuple[Spec, dict[str, Any]]:
    """The pipeline and its checked parameters. The code snapshot is in the store when this returns."""
    settings = server.settings
    text = compile_pipeline(pipeline, settings)
    spec = Spec(text)
    steps = spec.steps().values()
    if any(container["image"] == NO_IMAGE for container in steps):
        raise SetupError(
            f"The steps of {spec.name} need an image that holds tuneline. Give --image, or set image.",
            reason="NoImage",
        )
    if steps and "://" not in settings.store and not settings.store_claim:
        raise SetupError(
            f"The steps of {spec.name} run in pods, which cannot reach the folder {settings.store}. "
            "Set store to a bucket, or store_claim to the claim that is mounted there.",
            reason="StoreNotShared",
        )
    return spec, prepare(text, values or {}, settings, code_dir, **purpose)
