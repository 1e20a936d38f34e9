"""One job of any trainer, with named parameters. The train component is a call of this."""

from collections.abc import Mapping
from typing import Any

from tuneline.jobs.driver.driver_tracker import DriverTracker
from tuneline.jobs.functions import inherited_options
from tuneline.jobs.job import JobHandle
from tuneline.jobs.packaging import Trainer, shown
from tuneline.jobs.submission import Submission
from tuneline.records import TaskInput


def submit(trainer: Trainer, params: Mapping[str, Any], **options: Any) -> JobHandle:
    """Start a function, a `module:function` or a command with `{name}` places."""
    submission = Submission("job", inherited_options(trainer, options), kind="job")
    submission.set_inputs([TaskInput(args=shown(dict(params)))])
    submission.set_work(trainer, params)
    return submission.start(JobHandle, DriverTracker)
