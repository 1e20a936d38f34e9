"""The folders that a task writes to, and how their files get to the store and to its next attempt."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from tuneline.layout import RunFolder
from tuneline.outcomes import Outcome, Reason, State
from tuneline.records import Run, Task
from tuneline.runtime.mirrors import CheckpointMirror


class TaskFolders:
    """In a folder store they are the store's own. For a bucket they are in `scratch`, and are copied."""

    def __init__(self, folder: RunFolder, run: Run, task: Task, scratch: Path) -> None:
        self._folder, self._store, self._task = folder, folder.store, task
        self._alone = run.options.hosts == 1
        self._outputs_prefix = self._outputs_of(task.attempt)
        store, checkpoint = folder.store, folder.checkpoint_prefix(task.name)
        self.outputs = store.local_path(self._outputs_prefix) if store.folder else scratch / "outputs"
        self._mirror = None
        if shared := os.environ.get("TUNELINE_CHECKPOINT_ROOT"):
            self.checkpoints = Path(shared, f"{run.id}-{run.created:.0f}", task.name)
        elif store.folder:
            self.checkpoints = store.local_path(checkpoint)
        else:
            self.checkpoints = scratch / "checkpoint"
            self._mirror = CheckpointMirror(store, checkpoint, self.checkpoints)

    def prepare(self) -> None:
        """Make them, with what earlier attempts left."""
        self._store.make_folders(self.outputs.parent, self.checkpoints)
        if self._task.attempt > 1:
            self._inherit_outputs()
            if self._mirror:
                self._mirror.restore()
        self._store.make_folders(self.outputs)

    def has_checkpoint(self) -> bool:
        return any(files for _, _, files in os.walk(self.checkpoints))

    @contextmanager
    def mirrored(self) -> Iterator[None]:
        """Within it, the checkpoint is copied to a bucket now and then."""
        with self._mirror.saving() if self._mirror else nullcontext():
            yield

    def upload_outputs(self) -> None:
        if not self._store.folder:
            self._store.upload_tree(self.outputs, self._outputs_prefix)

    def keep(self, outcome: Outcome) -> None:
        """Store the outputs, and the checkpoint if another attempt may want it."""
        if self._mirror and outcome.state not in (State.SUCCEEDED, State.EARLY_STOPPED):
            self._mirror.save()
        if outcome.reason is Reason.PAUSED and not self._mirror:
            self._store.sync(self._folder.checkpoint_prefix(self._task.name))
        self.upload_outputs()
        for folder in (self.outputs, self.checkpoints) if self._alone else ():
            with suppress(OSError):
                folder.rmdir()  # Only if empty.

    def _inherit_outputs(self) -> None:
        """A paused or pre-empted attempt goes on in this one, so what it wrote is still there."""
        for number in range(self._task.attempt - 1, 0, -1):
            earlier, prefix = self._folder.attempt(self._task.name, number), self._outputs_of(number)
            goes_on = earlier and (earlier.reason is Reason.PAUSED or earlier.outcome.interrupted)
            if goes_on and self._store.list(prefix):
                if not self._store.folder:
                    self._store.download_tree(prefix, self.outputs)
                else:
                    with suppress(OSError):  # Another host was first.
                        self._store.local_path(prefix).rename(self.outputs)
                return

    def _outputs_of(self, attempt: int) -> str:
        return f"{self._folder.attempt_prefix(self._task.name, attempt)}/outputs"
