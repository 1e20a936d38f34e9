"""Keep a pipeline's versions on a Kubeflow Pipelines server."""

import hashlib
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Unpack

from tuneline.arguments import type_checked
from tuneline.kubeflow.client import uploaded
from tuneline.kubeflow.client.preparation import CodeDir, compile_for_pods
from tuneline.kubeflow.client.server import Json, Server, ServerOptions, connect, required, retried
from tuneline.kubeflow.compile.old_servers import adapt_to_server
from tuneline.kubeflow.compile.run_form import description, set_defaults
from tuneline.records import Model

Change = Literal["created", "updated", "unchanged"]


class Upload(Model):
    """The version that holds what was uploaded, and what had to be done to have it."""

    pipeline: str
    pipeline_id: str
    version: str
    version_id: str
    change: Change
    url: str | None


@type_checked
def upload_pipeline(
    pipeline: Any,
    values: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
    code_dir: CodeDir = None,
    **options: Unpack[ServerOptions],
) -> Upload:
    """Create the pipeline or add a version; do nothing if its newest version has the same content.

    `values` become the defaults that KFP's form offers. `name` replaces the pipeline's own.
    """
    server = required(connect(options)[1], "Uploading a pipeline")
    spec, parameters = compile_for_pods(pipeline, values, server.settings, code_dir, partial=True)
    set_defaults(spec, parameters)
    adapt_to_server(spec, server.version)
    name, content = name or spec.name, spec.to_yaml().encode()
    digest = hashlib.sha256(content).hexdigest()[:12]
    pipeline_id = _pipeline_id(server, name, spec.pipeline["pipelineInfo"].get("description", ""))
    change: Change = "unchanged"

    def newest_or_new() -> Json:
        nonlocal change
        newest, number = uploaded.newest(server, pipeline_id)
        if newest and uploaded.number(newest) and newest["display_name"].endswith(digest):
            return newest
        change = "updated" if newest else "created"
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "pipeline.yaml")
            file.write_bytes(content)
            send = server.api.pipeline_uploads.upload_pipeline_version
            label = f"v{number + 1}-{digest}"
            return server.send(
                send, str(file), pipelineid=pipeline_id, name=label, description=description(spec)
            )

    version = retried(newest_or_new)
    return Upload(
        pipeline=name,
        pipeline_id=pipeline_id,
        version=version["display_name"],
        version_id=version["pipeline_version_id"],
        change=change,
        url=server.link(f"pipelines/details/{pipeline_id}/version/{version['pipeline_version_id']}"),
    )


def _pipeline_id(server: Server, name: str, summary: str) -> str:
    api = server.api.pipelines

    def find() -> Json | None:
        rows = server.rows(
            api.pipeline_service_list_pipelines, "pipelines", {"display_name": name}, **server.scope
        )
        return next(rows, None)

    body = {"display_name": name, "description": summary, **server.scope}
    return str(server.ensure(find, api.pipeline_service_create_pipeline, body)["pipeline_id"])
