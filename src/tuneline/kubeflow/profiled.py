"""For those who compile, upload or run a pipeline with KFP's own tools."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from tuneline.arguments import type_checked
from tuneline.errors import import_extra
from tuneline.jobs.snapshot import upload_snapshot
from tuneline.kubeflow.client.preparation import CodeDir, compile_for_pods
from tuneline.kubeflow.compile.old_servers import adapt_to_server
from tuneline.kubeflow.compile.run_form import set_defaults
from tuneline.options import SettingsOptions
from tuneline.settings import load_settings
from tuneline.store import Store


@type_checked
def with_profile(
    pipeline: Any,
    values: Mapping[str, Any] | None = None,
    *,
    code_dir: CodeDir = None,
    kfp_version: str = "",
    **options: Unpack[SettingsOptions],
) -> Any:
    """The pipeline as `upload_pipeline` would send it, for `kfp.compiler.Compiler` and `kfp.Client`.

    tuneline's steps get the profile's image, store and Secret; `values` and a snapshot of the code become
    defaults. No KFP server is called, so name an old one's release in `kfp_version`, such as "2.3".
    """
    components = import_extra("kfp.components", "pipelines", "with_profile")
    settings = load_settings(**options)
    # Whichever server it goes to, local data must be sent to the store.
    settings = settings.model_copy(update={"kfp_host": settings.kfp_host or "unknown"})
    spec, parameters = compile_for_pods(pipeline, values, settings, code_dir, partial=True)
    set_defaults(spec, parameters)
    adapt_to_server(spec, kfp_version)
    loaded = components.load_component_from_text(spec.to_yaml())
    loaded.description = spec.pipeline["pipelineInfo"].get("description")
    return loaded


@type_checked
def snapshot(folder: str | os.PathLike[str] = ".", **options: Unpack[SettingsOptions]) -> str:
    """Put a folder's code in the profile's store, and return the hash that components take as `code`."""
    settings = load_settings(**options)
    unsent = [Path(settings.env_file)] if settings.env_file else []
    return upload_snapshot(Store.open(settings), folder, unsent, settings.include)
