"""The steps that every submission takes: check, store, start."""

import hashlib
import json
import logging
import re
import secrets
import socket
import time
from collections.abc import Mapping
from typing import Any, TypeVar

from tuneline.accelerators import usage
from tuneline.durations import seconds
from tuneline.errors import InputError
from tuneline.jobs.data import Uploads
from tuneline.jobs.handles import Handle, OpenTracker
from tuneline.jobs.packaging import Trainer, attach_code, describe
from tuneline.jobs.request import resolve_options
from tuneline.layout import RunFolder
from tuneline.records import Inputs, Run, TaskInput
from tuneline.store import Store

H = TypeVar("H", bound=Handle)
MAX_TASKS = 100_000
_ID = re.compile(r"[a-z]([-a-z0-9]{0,38}[a-z0-9])?")


def new_id(stem: str) -> str:
    """A fresh id that is also a valid name for Kubernetes and Katib."""
    stem = re.sub(r"^[^a-z]+", "", re.sub(r"[^a-z0-9]+", "-", stem.lower()))[:31].rstrip("-")
    return f"{stem or 'run'}-{secrets.token_hex(4)}"


class Submission:
    """A run in the making. Nothing runs, and no run is stored, until `start`."""

    def __init__(self, stem: str, given: Mapping[str, Any], *, dry: bool = False, **fields: Any) -> None:
        self._given, self._dry = given, dry
        settings, options = resolve_options(given)
        self._lease = None if given.get("lease") is None else seconds(given["lease"], "lease")
        run_id = given.get("id") or new_id(stem)
        if not isinstance(run_id, str) or not _ID.fullmatch(run_id):
            raise InputError(
                f"{run_id!r} is not a valid id. Use up to 40 lower-case letters, digits and '-', "
                "starting with a letter."
            )
        self.run = Run(
            id=run_id,
            created=time.time(),
            host=socket.gethostname(),
            settings=settings,
            options=options,
            **fields,
        )
        self.folder = RunFolder(Store.open(settings), run_id)
        usage(self.run, 0)  # Refuses a bad rate now, rather than in the driver.
        self.uploads = Uploads(None if dry else self.folder.store)
        self.inputs: list[TaskInput] = []
        self.blobs: dict[str, bytes] = {}

    def identify(self, name: str, *, exact: bool, namespace: str | None) -> None:
        """Name the run after its Experiment, unless the caller gave an id; and likewise for the namespace."""
        if not self._given.get("id"):
            self.run.id = name if exact else new_id(name)
            self.folder = RunFolder(self.folder.store, self.run.id)
        if namespace and not self.run.settings.namespace:
            self.run.settings = self.run.settings.model_copy(update={"namespace": namespace})

    def set_inputs(self, inputs: list[TaskInput]) -> None:
        self.inputs, self.run.count = inputs, len(inputs)

    def set_work(self, trainer: Trainer, fixed: Mapping[str, Any]) -> None:
        """Call it after the inputs are set, so that the snapshot leaves out their data."""
        self.run.work, blob = describe(trainer, fixed, self.uploads)
        if blob:
            self.blobs[self.folder.function_key] = blob
        store = None if self._dry else self.folder.store
        code, code_dir = self._given.get("code"), self._given.get("code_dir")
        attach_code(self.run.work, trainer, store, self.uploads, code, code_dir)

    def start(self, handle_type: type[H], open_tracker: OpenTracker) -> H:
        """Store the run and start it; or, if its id is taken by the same work, take that up."""
        run, folder = self.run, self.folder
        if run.settings.backend == "kubernetes":
            from tuneline.cluster.apiserver import pinned

            run.settings = pinned(run.settings)  # So that a later `wait` cannot stray to another cluster.
        inputs = Inputs(tasks=self.inputs).to_bytes()
        run.fingerprint = _fingerprint(run, inputs)
        handle = handle_type(run, folder, open_tracker, started=True, lease=self._lease)
        for notice in handle.tracker.check():
            logging.getLogger("tuneline").warning(notice)

        started = False
        if not folder.store.exists(folder.run_key):
            for key, blob in (self.blobs | ({folder.inputs_key: inputs} if self.inputs else {})).items():
                folder.store.create(key, blob)
            started = run.create(folder.store, folder.run_key)
        if not started:
            stored = folder.run()
            if stored.fingerprint != run.fingerprint:
                raise InputError(
                    f"{run.id} already exists, with other code, values or options. Choose another name, or "
                    f"remove it with: tuneline delete {run.id}",
                    reason="AlreadyExists",
                )
            handle = handle_type(stored, folder, open_tracker, lease=self._lease)

        try:
            with handle.cancel_on_interrupt():
                handle.tracker.start(self._lease)
        except InputError:
            if started:  # Refused for good, so the name stays free.
                folder.delete()
            raise
        return handle


def check_count(count: int) -> None:
    if not 0 < count <= MAX_TASKS:
        raise InputError(f"A batch has 1 to {MAX_TASKS:,} tasks, and this one would have {count:,}.")


def _fingerprint(run: Run, inputs: bytes) -> str:
    """Of what the user chose, leaving out what differs between two processes that submit the same."""
    incidental: Any = {
        **dict.fromkeys(["created", "host", "cwd", "settings", "fingerprint", "max_concurrent"], True),
        "work": {"cwd", "sys_path", "preload"},
    }
    chosen = json.dumps(run.model_dump(exclude=incidental), sort_keys=True)
    return hashlib.sha256(chosen.encode() + inputs).hexdigest()[:32]
