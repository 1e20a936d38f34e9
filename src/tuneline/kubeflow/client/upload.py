"""Keep a pipeline's versions on a Kubeflow Pipelines server."""

import hashlib
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Unpack

from tuneline.arguments import type_checked
from tuneline.kubeflow.client.preparation import CodeDir, compile_for_server
from tuneline.kubeflow.client.server import Json, Server, ServerOptions, connect, required, retried
from tuneline.records import Model

Change = Literal["created", "updated", "unchanged"]

# Numbered, because names are unique and going back to older content needs a new version.
_VERSION = re.compile(r"v([0-9]+)-[0-9a-f]{12}")


class Upload(Model):
    """The version that holds what was uploaded, and what had to be done to have it."""

    pipeline: str
    pipeline_id: str
    version: str
    version_id: str
    change: Change
    url: str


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
    spec, parameters = compile_for_server(pipeline, values, server, code_dir, partial=True)
    for key, value in parameters.items():
        spec.inputs[key].update(defaultValue=value, isOptional=True)
    name, content = name or spec.name, spec.to_yaml().encode()
    digest = hashlib.sha256(content).hexdigest()[:12]
    pipeline_id = _pipeline_id(server, name, spec.pipeline["pipelineInfo"].get("description", ""))
    change: Change = "unchanged"

    def newest_or_new() -> Json:
        nonlocal change
        newest, number = _newest(server, pipeline_id)
        if newest and _number(newest) and newest["display_name"].endswith(digest):
            return newest
        change = "updated" if newest else "created"
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "pipeline.yaml")
            file.write_bytes(content)
            send = server.api.pipeline_uploads.upload_pipeline_version
            return server.send(send, str(file), pipelineid=pipeline_id, name=f"v{number + 1}-{digest}")

    version = retried(newest_or_new)
    return Upload(
        pipeline=name,
        pipeline_id=pipeline_id,
        version=version["display_name"],
        version_id=version["pipeline_version_id"],
        change=change,
        url=server.link(f"pipelines/details/{pipeline_id}/version/{version['pipeline_version_id']}"),
    )


def _pipeline_id(server: Server, name: str, description: str) -> str:
    api = server.api.pipelines

    def find() -> Json | None:
        rows = server.rows(
            api.pipeline_service_list_pipelines, "pipelines", {"display_name": name}, **server.scope
        )
        return next(rows, None)

    body = {"display_name": name, "description": description, **server.scope}
    return str(server.ensure(find, api.pipeline_service_create_pipeline, body)["pipeline_id"])


def _newest(server: Server, pipeline_id: str) -> tuple[Json | None, int]:
    """The newest version, and the highest number in use. Pages are read only as far back as needed."""
    method = server.api.pipelines.pipeline_service_list_pipeline_versions
    order = {"sort_by": "created_at desc", "page_size": 5}
    seen: list[Json] = []
    for row in server.rows(method, "pipeline_versions", None, pipeline_id=pipeline_id, **order):
        # KFP keeps time in whole seconds, so the versions of one second come in any order.
        if any(map(_number, seen)) and row["created_at"] != seen[-1]["created_at"]:
            break
        seen.append(row)
    newest = max(seen, key=lambda row: (row["created_at"], _number(row)), default=None)
    return newest, max(map(_number, seen), default=0)


def _number(version: Json) -> int:
    """The number in a version's name; 0 if tuneline did not name it."""
    match = _VERSION.fullmatch(version["display_name"])
    return int(match[1]) if match else 0
