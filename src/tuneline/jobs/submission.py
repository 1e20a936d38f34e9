"""The steps that every submission takes: check, store, start."""

import sys
from dataclasses import dataclass
from typing import Any, TypeVar

from tuneline.credentials import without_credentials
from tuneline.durations import seconds
from tuneline.errors import InputError
from tuneline.files import warn
from tuneline.holds import hold, holding
from tuneline.jobs.exposure import hide_credentials
from tuneline.jobs.handles import Handle, OpenTracker
from tuneline.jobs.local import environment
from tuneline.jobs.parcel import Parcel
from tuneline.jobs.request import Request
from tuneline.jobs.sameness import Claim, check_same, choices, digest_of, value_digests
from tuneline.layout import RunFolder
from tuneline.records import Function, Inputs, Run

H = TypeVar("H", bound=Handle)

_MOST_NAMED = 8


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

    @holding()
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
        folder, run = self.folder, self._described()
        if self._stored():
            hold(folder.store, run.id)
        if stored := self._stored():
            self._check_repeats(stored, run)
            self.open_tracker(stored, folder).check()
            return folder.current(stored), False

        chosen = choices(run, self.parcel.inputs)
        run = run.model_copy(update={"fingerprint": digest_of(chosen)})
        if run.settings.backend == "kubernetes":
            from tuneline.cluster.apiserver import pinned  # The Kubernetes client takes seconds to import.
            from tuneline.cluster.openshift import with_assigned_user

            # So that a later `wait` cannot stray to another cluster.
            run = run.model_copy(update={"settings": with_assigned_user(pinned(run.settings))})
        else:
            run = run.model_copy(update={"environment": environment.marks(run)})
        notices = self.open_tracker(run, folder).check() + _unused_requirements(run)
        run = run.model_copy(update={"warnings": [*run.warnings, *self.parcel.warnings, *notices]})
        hold(folder.store, run.id, *self._sources(run))
        if self._may_repeat:
            self._claim(Claim.of(chosen, self.parcel.inputs))
        self.parcel.send(folder)
        stored = run.settle(folder.store, folder.run_key, durable=True)
        if stored is not run:
            self._check_repeats(stored, run)
        return stored, stored is run

    def _sources(self, run: Run) -> set[str]:
        """The names of its code and data. Data may also be another run's outputs, or a model."""
        data = [getattr(run.work, "data", {}), *(each.data for each in self.parcel.inputs)]
        sources = {ref.source for refs in data for ref in refs.values()} | {run.work.code or run.id}
        return {part for source in sources for part in source.split("/") if part}

    def _stored(self) -> Run | None:
        stored = Run.read(self.folder.store, self.folder.run_key)
        if stored and stored.kind != self.run.kind:
            check_same(stored.id, {"kind": stored.kind}, {"kind": self.run.kind})
        return stored and self.folder.run_as(type(self.run))

    @property
    def _may_repeat(self) -> bool:
        """Whether the id is the user's. On Katib a search's name is its id."""
        return bool(self.request.options.get("id")) or self.run.id == self.run.name

    def _described(self) -> Run:
        """The run without credentials, and with what tells a repeat of it from other work."""
        run = hide_credentials(self.run, self.parcel.inputs)
        if run.settings.backend == "kubernetes" and not run.settings.image:
            from tuneline.environments.container import default_image

            settings = run.settings.model_copy(update={"image": default_image()})
            run = run.model_copy(update={"settings": settings})
        if not self._may_repeat:
            return run
        argv = digest_of(without_credentials(sys.argv[1:])) if isinstance(run.work, Function) else None
        return run.model_copy(update={"digests": value_digests(self.parcel), "argv": argv})

    def _claim(self, claim: Claim) -> None:
        """Take the id before anything is stored under it, since what is stored there is never replaced."""
        folder, store = self.folder, self.folder.store
        # In this order: a claim comes before all else, so with none, these are not a rival's work under way.
        unclaimed = folder.was_begun() and not store.exists(folder.claim_key)
        earlier = claim if unclaimed else claim.settle(store, folder.claim_key, durable=True)
        check_same(folder.id, earlier.digests, claim.digests, whole=False)
        if unclaimed or earlier.spans != claim.spans:
            raise InputError(
                f"{folder.id} already exists in part, from a submission that was cut short. "
                f"Choose another id, or remove it with: tuneline delete {folder.id}",
                reason="AlreadyExists",
            )

    def _check_repeats(self, stored: Run, run: Run) -> None:
        inputs = Inputs.read(self.folder.store, self.folder.inputs_key)
        earlier = choices(stored, inputs.tasks if inputs else [])
        check_same(stored.id, earlier, choices(run, self.parcel.inputs, like=stored))
        around = ["the script's arguments have changed"] if stored.argv not in (None, run.argv) else []
        if stored.environment is not None:
            now = environment.marks(stored.model_copy(update={"settings": run.settings}))
            around += environment.differences(stored.environment, now)
        if around:
            warn(
                f"{stored.id} exists, and is taken up as it was submitted, though {', '.join(around[:5])}. "
                f"If that matters to its result, choose another id, or first: tuneline delete {stored.id}"
            )
        if stored.digests is None and isinstance(run.work, Function):
            warn(
                f"{stored.id} exists, and is taken up. It has no digest of its values, so only its files, "
                "its options and the start of each argument are known to be the same. If anything else "
                f"differs, first: tuneline delete {stored.id}"
            )


def _unused_requirements(run: Run) -> list[str]:
    """Only tuneline's own pods install them."""
    if not run.settings.requirements:
        return []
    if run.settings.backend == "kubernetes":
        return [] if run.has_trainer else ["A hand-written trial runs its own image, without requirements."]
    from tuneline.environments.requirement_files import unmet_here

    if not (unmet := unmet_here(run.settings.requirements)):
        return []
    more = f", and {len(unmet) - _MOST_NAMED} more" if len(unmet) > _MOST_NAMED else ""
    return [
        f"Local tasks run in this Python, which does not meet requirements: {'; '.join(unmet[:_MOST_NAMED])}"
        f"{more}. Only pods install them."
    ]
