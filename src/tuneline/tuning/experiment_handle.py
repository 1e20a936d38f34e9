"""A search's handle."""

from tuneline.durations import Duration
from tuneline.errors import ExperimentFailed
from tuneline.jobs.handles import Handle, Watcher
from tuneline.jobs.progress import describe_failures
from tuneline.records import State
from tuneline.tuning.result import Result


class ExperimentHandle(Handle):
    """A search, on either engine."""

    def wait(self, timeout: Duration | None = None, progress: Watcher | None = None) -> Result:
        """Wait for the end. Unless the search succeeded, raise `ExperimentFailed`, which has the result."""
        status = self.follow(timeout, progress)
        result = Result.of(status, self.folder)
        if status.state is not State.SUCCEEDED:
            message = f"{self.id} is {status.state}. {status.message}\n{describe_failures(status)}"
            error = ExperimentFailed(message.rstrip(), reason=status.reason)
            error.result = result
            raise error
        return result

    def result(self) -> Result:
        """What has been learnt so far, without waiting."""
        return Result.of(self.status(), self.folder)
