"""What a Kubeflow Pipelines server holds: pipelines, their versions, and recent runs."""

from itertools import islice
from typing import Unpack

from tuneline.arguments import type_checked
from tuneline.errors import InputError
from tuneline.kubeflow.client import uploaded
from tuneline.kubeflow.client.pipeline_status import PipelineStatus
from tuneline.kubeflow.client.run_reader import RunReader
from tuneline.kubeflow.client.server import Json, Server, ServerOptions, connect, required, timestamp
from tuneline.records import Model

_RUNS_SEARCHED = 200  # For one pipeline's, which KFP cannot filter by.


class PipelineVersion(Model):
    pipeline: str
    version: str
    version_id: str
    created: float
    description: str
    url: str | None


class Listing(Model):
    """`pipelines` has each one's newest version, or all the versions of the one that was named."""

    pipelines: list[PipelineVersion]
    runs: list[PipelineStatus]


@type_checked
def list_pipelines(name: str | None = None, *, runs: int = 10, **options: Unpack[ServerOptions]) -> Listing:
    """The uploaded pipelines by name, and the latest `runs` runs, newest first."""
    if runs < 0:
        raise InputError(f"runs is {runs}. Give a positive number, or 0 for none.")
    server = required(connect(options)[1], "Listing uploaded pipelines")
    found = sorted(uploaded.pipelines(server, name), key=lambda row: str(row["display_name"]))
    names = {row["pipeline_id"]: row["display_name"] for row in found}
    reader = RunReader(server)

    def is_wanted(run: Json) -> bool:
        if reference := run.get("pipeline_version_reference"):
            return not name or reference.get("pipeline_id") in names
        sent = run.get("pipeline_spec", {})
        return not name or sent.get("pipeline_spec", sent).get("pipelineInfo", {}).get("name") == name

    def status(run: Json) -> PipelineStatus:
        read = reader.read(run)
        uploaded_as = names.get(run.get("pipeline_version_reference", {}).get("pipeline_id"))
        return read.model_copy(update={"pipeline": uploaded_as or read.pipeline})

    method = server.api.runs.run_service_list_runs
    rows = server.rows(method, "runs", sort_by="created_at desc", page_size=20, **server.scope)
    recent = [status(run) for run in islice(filter(is_wanted, islice(rows, max(runs, _RUNS_SEARCHED))), runs)]
    if name and not (found or recent):
        uploaded.find_pipeline(server, name)
    return Listing(
        pipelines=[version for row in found for version in _versions(server, row, every=bool(name))],
        runs=recent,
    )


def _versions(server: Server, pipeline: Json, every: bool) -> list[PipelineVersion]:
    pipeline_id = pipeline["pipeline_id"]
    rows = uploaded.versions(server, pipeline_id) if every else uploaded.newest(server, pipeline_id)[:1]
    return [
        PipelineVersion(
            pipeline=pipeline["display_name"],
            version=row["display_name"],
            version_id=row["pipeline_version_id"],
            created=timestamp(row["created_at"]),
            description=pipeline.get("description", ""),
            url=server.link(f"pipelines/details/{pipeline_id}/version/{row['pipeline_version_id']}"),
        )
        for row in sorted(filter(None, rows), key=uploaded.age_order, reverse=True)
    ]
