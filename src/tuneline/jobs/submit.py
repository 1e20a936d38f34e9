"""One job of any trainer, with named parameters. The train component is a call of this."""

from collections.abc import Mapping
from typing import Any, Unpack

from tuneline.jobs.driver.driver_tracker import DriverTracker
from tuneline.jobs.functions import with_inherited
from tuneline.jobs.job import JobHandle
from tuneline.jobs.parcel import Parcel
from tuneline.jobs.pickling import shown
from tuneline.jobs.request import Request, new_id
from tuneline.jobs.submission import Submission
from tuneline.jobs.trainers import Trainer
from tuneline.options import RunOptions, parse
from tuneline.records import Run, TaskInput


def submit(trainer: Trainer, params: Mapping[str, Any], **options: Unpack[RunOptions]) -> JobHandle:
    """Start a function, a `module:function` or a command with placeholders."""
    request = Request(with_inherited(trainer, parse(RunOptions, options)))
    parcel = Parcel(request)
    parcel.inputs.append(TaskInput(args=shown(dict(params))))
    run = request.run(Run, new_id("job"), kind="job", work=parcel.pack(trainer, params), count=1)
    return Submission(request, parcel, run, DriverTracker).start(JobHandle)
