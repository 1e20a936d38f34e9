"""Compile, upload, run and schedule pipelines. `docs/pipelines.md` and `docs/schedules.md` describe these."""

from typing import TYPE_CHECKING

from tuneline import lazy

__all__ = [
    "Listing",
    "PipelineFailed",
    "PipelineHandle",
    "PipelineStatus",
    "PipelineVersion",
    "Schedule",
    "Upload",
    "Verdict",
    "attach_pipeline",
    "compile_pipeline",
    "create_schedule",
    "delete_schedule",
    "list_pipelines",
    "list_schedules",
    "pause_schedule",
    "resume_schedule",
    "run_pipeline",
    "schedule_logs",
    "serve_schedules",
    "snapshot",
    "submit_pipeline",
    "upload_pipeline",
    "with_accelerator",
    "with_profile",
]

# Names load on first use: steps import this package, and inside a step most of kfp does not exist.
_HOMES = {
    "compile.compiler": "compile_pipeline",
    "pipeline_runs": "PipelineFailed PipelineHandle attach_pipeline run_pipeline submit_pipeline",
    "compile.placement": "with_accelerator",
    "schedules.management": "create_schedule delete_schedule list_schedules pause_schedule resume_schedule "
    "schedule_logs serve_schedules",
    "client.pipeline_status": "PipelineStatus Schedule",
    "client.upload": "Upload upload_pipeline",
    "client.listing": "Listing PipelineVersion list_pipelines",
    "verdicts": "Verdict",
    "profiled": "snapshot with_profile",
}

if TYPE_CHECKING:
    from tuneline.kubeflow.client.listing import Listing, PipelineVersion, list_pipelines
    from tuneline.kubeflow.client.pipeline_status import PipelineStatus, Schedule
    from tuneline.kubeflow.client.upload import Upload, upload_pipeline
    from tuneline.kubeflow.compile.compiler import compile_pipeline
    from tuneline.kubeflow.compile.placement import with_accelerator
    from tuneline.kubeflow.pipeline_runs import (
        PipelineFailed,
        PipelineHandle,
        attach_pipeline,
        run_pipeline,
        submit_pipeline,
    )
    from tuneline.kubeflow.profiled import snapshot, with_profile
    from tuneline.kubeflow.schedules.management import (
        create_schedule,
        delete_schedule,
        list_schedules,
        pause_schedule,
        resume_schedule,
        schedule_logs,
        serve_schedules,
    )
    from tuneline.kubeflow.verdicts import Verdict
else:
    __getattr__, __dir__ = lazy.loader(__name__, _HOMES), __all__.copy
