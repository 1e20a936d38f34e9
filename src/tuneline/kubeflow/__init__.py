"""Compile, upload, run and schedule pipelines. `docs/pipelines.md` and `docs/schedules.md` describe these."""

from typing import TYPE_CHECKING

from tuneline import lazy

__all__ = [
    "PipelineFailed",
    "PipelineHandle",
    "PipelineStatus",
    "Schedule",
    "Upload",
    "attach_pipeline",
    "compile_pipeline",
    "create_schedule",
    "delete_schedule",
    "list_schedules",
    "pause_schedule",
    "resume_schedule",
    "run_pipeline",
    "schedule_logs",
    "serve_schedules",
    "submit_pipeline",
    "upload_pipeline",
    "with_accelerator",
]

# Names load on first use: steps import this package, and inside a step most of kfp does not exist.
_HOMES = {
    "compile": "compile_pipeline",
    "execution": "PipelineFailed PipelineHandle attach_pipeline run_pipeline submit_pipeline",
    "placement": "with_accelerator",
    "schedules": "create_schedule delete_schedule list_schedules pause_schedule resume_schedule "
    "schedule_logs serve_schedules",
    "status": "PipelineStatus Schedule",
    "upload": "Upload upload_pipeline",
}

if TYPE_CHECKING:
    from tuneline.kubeflow.compile import compile_pipeline
    from tuneline.kubeflow.execution import (
        PipelineFailed,
        PipelineHandle,
        attach_pipeline,
        run_pipeline,
        submit_pipeline,
    )
    from tuneline.kubeflow.placement import with_accelerator
    from tuneline.kubeflow.schedules import (
        create_schedule,
        delete_schedule,
        list_schedules,
        pause_schedule,
        resume_schedule,
        schedule_logs,
        serve_schedules,
    )
    from tuneline.kubeflow.status import PipelineStatus, Schedule
    from tuneline.kubeflow.upload import Upload, upload_pipeline
else:
    __getattr__, __dir__ = lazy.loader(__name__, _HOMES), __all__.copy
