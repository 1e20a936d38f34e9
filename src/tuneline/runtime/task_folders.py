"""The folders that a task writes to, and how their files get to the store and to its next attempt."""

import os
import shutil
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from tuneline.layout import RunFolder
from tuneline.outcomes import Outcome, Reason, State
from tuneline.records import Run, Task
from tuneline.runtime.mirrors import CHECKPOINT_INTERVAL, CheckpointMirror, OutputMirror, saving
from tuneline.runtime.output_links import settle_links


class TaskFolders:
    """In a folder store they are the store's own. For a bucket they are in `scratch`, and are copied."""

    def __init__(self, folder: RunFolder, run: Run, task: Task, scratch: Path) -> None:
        self._folder, self._store, self._task = folder, folder.store, task
        self._alone = run.options.hosts == 1
        self._outputs_prefix = self._outputs_of(task.attempt)
        store, checkpoint = folder.store, folder.checkpoint_prefix(task.name)
        self.outputs = store.local_path(self._outputs_prefix) if store.folder else scratch / "outputs"
        self._output_mirror = (
            None if store.folder else OutputMirror(store, self._outputs_prefix, self.outputs)
        )
        self._mirror, self._shared = None, os.environ.get("TUNELINE_CHECKPOINT_ROOT")
        self._handed_down, self._parent = False, ""
        if self._shared:
            self.checkpoints = Path(self._shared, f"{run.id}-{run.created:.0f}", task.name)
        elif store.folder:
            self.checkpoints = store.local_path(checkpoint)
        else:
            self.checkpoints = scratch / "checkpoint"
            self._mirror = CheckpointMirror(store, checkpoint, self.checkpoints)

    def join_population(self, parent: str) -> None:
        """Start from the last checkpoint of the task `parent`, if one is named, and keep its own last."""
        self._handed_down, self._parent = True, parent

    def prepare(self) -> None:
        """Make them, with what earlier attempts left."""
        self._store.make_folders(self.outputs.parent, self.checkpoints)
        if self._task.attempt > 1:
            if self._mirror:
                self._mirror.restore()
            self._inherit_outputs()
        if self._parent and not self.has_checkpoint():
            self._inherit_checkpoint()
        self._store.make_folders(self.outputs)

    def has_checkpoint(self) -> bool:
        return any(files for _, _, files in os.walk(self.checkpoints))

    def mirrored(self) -> AbstractContextManager[None]:
        """Within it, both are copied to a bucket now and then: the outputs first, so none is left behind."""
        if not self._output_mirror:
            return nullcontext()
        return saving([self._output_mirror, *([self._mirror] if self._mirror else [])], CHECKPOINT_INTERVAL)

    def upload_outputs(self) -> list[str]:
        """Returns a sentence for each thing that cannot be kept."""
        skipped: list[str] = []
        if self._output_mirror:
            self._output_mirror.finish(skipped.append)
        else:
            settle_links(self.outputs, skipped.append)
        return [f"The output {each.removeprefix(f'{self.outputs}/')}" for each in skipped]

    def keep(self, outcome: Outcome) -> list[str]:
        """Store the outputs, and the checkpoint if another attempt may want it. Returns warnings."""
        if self._handed_down or outcome.state not in (State.SUCCEEDED, State.EARLY_STOPPED):
            if self._mirror:
                self._mirror.save()
            elif self._alone:
                settle_links(self.checkpoints, lambda _: None)
        if outcome.reason is Reason.PAUSED and not self._mirror:
            self._store.sync(self._folder.checkpoint_prefix(self._task.name))
        in_place = [self.checkpoints] if self._output_mirror else [self.checkpoints, self.outputs]
        for folder in in_place if self._alone else ():
            with suppress(OSError):
                folder.rmdir()  # Only if empty.
        return self.upload_outputs() if self._output_mirror or os.path.lexists(self.outputs) else []

    def _inherit_checkpoint(self) -> None:
        prefix = self._folder.checkpoint_prefix(self._parent)
        if self._mirror:
            return CheckpointMirror(self._store, prefix, self.checkpoints).restore()
        source = self.checkpoints.with_name(self._parent) if self._shared else self._store.local_path(prefix)
        if source.is_dir():
            # Whole or not at all, since a later attempt would take half of it for its own.
            copy = shutil.copytree(source, f"{self.checkpoints}.{self._task.attempt}", symlinks=True)
            shutil.rmtree(self.checkpoints)
            os.rename(copy, self.checkpoints)

    def _inherit_outputs(self) -> None:
        """A task goes on from a checkpoint, a pause or a pre-emption, so what it wrote is still there."""
        numbers = range(self._task.attempt - 1, 0, -1)
        earlier = {number: self._folder.attempt(self._task.name, number) for number in numbers}
        if not self.has_checkpoint() and not any(
            each.reason is Reason.PAUSED or each.outcome.interrupted for each in earlier.values() if each
        ):
            return
        for number, attempt in earlier.items():
            if not self._store.names(prefix := self._outputs_of(number)):
                continue
            if not self._output_mirror:
                with suppress(OSError):  # Another host was first.
                    self._store.local_path(prefix).rename(self.outputs)
                return
            self._output_mirror.inherit(prefix)
            if attempt and attempt.exit_code is not None and attempt.reason is not Reason.LOST:
                break  # Its runner saw it end, so it has stored them all.
        if self._output_mirror:
            self._output_mirror.save(replace=False)  # Another host may have written a newer one already.

    def _outputs_of(self, attempt: int) -> str:
        return f"{self._folder.attempt_prefix(self._task.name, attempt)}/outputs"
