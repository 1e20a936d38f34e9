"""The steps that every submission takes: check, store, start."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, TypeVar

from tuneline.durations import seconds
from tuneline.errors import InputError
from tuneline.jobs.handles import Handle, OpenTracker
from tuneline.jobs.parcel import Parcel
from tuneline.jobs.request import Request
from tuneline.layout import RunFolder
from tuneline.records import Inputs, Run, TaskInput

H = TypeVar("H", bound=Handle)

# What differs between two processes that submit the same.
_INCIDENTAL: Any = {
    **dict.fromkeys(
        ["format", "created", "host", "settings", "fingerprint", "max_concurrent", "warnings"], True
    ),
    "work": {"cwd", "origin", "sys_path", "preload"},
}


@dataclass(frozen=True)
class Submission:
    """A run that has been checked offline. Nothing runs, and nothing is stored, until `start`."""

    request: Request
    parcel: Parcel
    run: Run
    open_tracker: OpenTracker

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.request.store, self.run.id)

    def preview(self) -> list[dict[str, Any]]:
        """The objects that would be sent to a cluster."""
        return self.open_tracker(self.run, self.folder).preview()

    def start(self, handle_type: type[H]) -> H:
        """Store the run and start it; or, if its id is taken by the same work, take that up."""
        run, started = self._store()
        given = self.request.options.get("lease")
        lease = None if given is None else seconds(given)
        handle = handle_type(run, self.folder, self.open_tracker, started=started, lease=lease)
        handle.warn(run.first_status())
        try:
            with handle.cancel_on_interrupt():
                handle.tracker.start(lease)
        except InputError:
            if started:  # Refused for good, so the name stays free.
                self.folder.delete()
            raise
        return handle

    def _store(self) -> tuple[Run, bool]:
        """The run under this id, and whether it is new."""
        folder, chosen = self.folder, _choices(self.run, self.parcel.inputs)
        if stored := type(self.run).read(folder.store, folder.run_key):
            self._check_same(stored, chosen)
            self.open_tracker(stored, folder).check()
            return stored, False

        fingerprint = hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:32]
        run = self.run.model_copy(update={"fingerprint": fingerprint})
        if run.settings.backend == "kubernetes":
            from tuneline.cluster.apiserver import pinned  # The Kubernetes client takes seconds to import.

            # So that a later `wait` cannot stray to another cluster.
            run = run.model_copy(update={"settings": pinned(run.settings)})
        notices = self.open_tracker(run, folder).check()
        run = run.model_copy(update={"warnings": [*run.warnings, *self.parcel.warnings, *notices]})
        self.parcel.send(folder)
        stored = run.settle(folder.store, folder.run_key, durable=True)
        if stored is not run:
            self._check_same(stored, chosen)
        return stored, stored is run

    def _check_same(self, stored: Run, chosen: dict[str, Any]) -> None:
        inputs = Inputs.read(self.folder.store, self.folder.inputs_key)
        earlier = _choices(stored, inputs.tasks if inputs else [])
        if differing := [name for name in earlier | chosen if earlier.get(name) != chosen.get(name)]:
            raise InputError(
                f"{stored.id} already exists, with other code, values or options: {', '.join(differing)}. "
                f"Choose another name, or remove it with: tuneline delete {stored.id}",
                reason="AlreadyExists",
            )


def _choices(run: Run, inputs: list[TaskInput]) -> dict[str, Any]:
    """What the user chose, by name, as JSON."""
    fields = run.model_dump(exclude=_INCIDENTAL)
    for group in ("options", "work", "spec"):
        fields |= fields.pop(group, {})
    fields["inputs"] = [each.model_dump(exclude={"span"}) for each in inputs]
    return dict(json.loads(json.dumps(fields)))
