"""What every step shares: its text restored, its secret and settings loaded, and ids for its work."""

import hashlib
import itertools
import json
import logging
import math
import os
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from tuneline.credentials import NOTIFY, masked
from tuneline.errors import InputError, TunelineError
from tuneline.holds import holding
from tuneline.jobs.data import Data
from tuneline.kubeflow.compile.configuration import SECRET_FOLDER, WEBHOOK_FOLDER
from tuneline.kubeflow.escaping import restore
from tuneline.kubeflow.steps.lasting_store import require_lasting_store
from tuneline.layout import RunFolder
from tuneline.options import SettingsOptions, only
from tuneline.params import decode
from tuneline.records import State
from tuneline.runtime.staging import extract_snapshot
from tuneline.settings import load_settings
from tuneline.store import Store

LEASE_SECONDS = 300.0


class Artifact(Protocol):
    """As much of KFP's artifacts as the steps use."""

    uri: str
    path: str
    metadata: dict[str, Any]


@dataclass(frozen=True)
class Step:
    """One task of one run. A retry of it has the same `identity`, and no other task has."""

    run_id: str
    identity: str
    code: str
    job_options: dict[str, Any]

    @contextmanager
    def project(self) -> Iterator[None]:
        """Within it, the working folder is the code snapshot, if the step has one."""
        with tempfile.TemporaryDirectory() as folder:
            if self.code:
                extract_snapshot(Store.open(load_settings()), self.code, Path(folder))
            with chdir(folder if self.code else "."):
                yield

    def work_id(self, label: str, *distinctions: object) -> str:
        """An id under which a retry finds this step's work, unless that has failed and must be done again."""
        store = Store.open(load_settings())
        for attempt in itertools.count():
            work_id = f"{label[:27].rstrip('-')}-{digest([self.identity, distinctions, attempt])[:12]}"
            earlier = RunFolder(store, work_id).summary()
            failed = earlier and earlier.state in (State.FAILED, State.CANCELLED)
            if not (earlier and failed) or earlier.reason == "LeaseLapsed":
                break
        return work_id

    def submission(self, label: str, *distinctions: object) -> dict[str, Any]:
        """The keyword arguments with which this step starts a job, a batch or an experiment."""
        return self.job_options | {
            "id": self.work_id(label, *distinctions),
            "lease": lease_seconds(),
            "code": self.code,
        }


def lease_seconds() -> float:
    return float(os.environ.get("TUNELINE_LEASE_SECONDS") or LEASE_SECONDS)


@holding()
def run_step(function: Callable[..., Any], inputs: dict[str, Any], reads: Sequence[str] = ()) -> Any:
    """Call a step's function with a component's inputs, of which `reads` are its input artifacts.

    A refusal or a failure ends the process with a plain message.
    """
    logging.basicConfig(level=logging.WARNING, format="%(message)s", force=True)
    load_secrets()
    try:
        given: dict[str, Any] = {
            name: restore(value) if isinstance(value, str) else value for name, value in inputs.items()
        }
        # An output's URI may change with each retry; an input's tells the items of a loop apart.
        stable = {name: value for name, value in given.items() if not hasattr(value, "uri")}
        read = [given[name].uri for name in reads if given.get(name)]
        run_id = given.pop("run_id") or secrets.token_hex(8)
        del given["step_name"]
        options: dict[str, Any] = {name: given.pop(name) for name in ("accelerator", "spot") if name in given}
        options |= json_object(given.pop("options", ""), "options")
        require_lasting_store(load_settings())
        require_lasting_store(load_settings(**only(SettingsOptions, options)))
        step = Step(run_id, digest([run_id, stable, read]), given.pop("code", ""), options)
        os.environ["TUNELINE_KFP_RUN_ID"] = run_id
        return function(step, **given)
    except TunelineError as error:
        print(f"tuneline: {masked(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        print("tuneline: Interrupted.", file=sys.stderr)
        sys.exit(130)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def json_object(text: str, what: str) -> dict[str, Any]:
    """Read an input that holds a JSON object, or nothing."""
    try:
        value = decode(text) if text.strip() else {}
    except InputError as error:
        raise InputError(f"{what}: {error}") from None
    if not isinstance(value, dict):
        raise InputError(f'{what} is {text[:200]!r}. Give a JSON object, such as {{"epochs": 10}}.')
    return value


def data_argument(dataset: Artifact | None) -> dict[str, Data]:
    """The `data` parameter for a dataset, if the step has one. A lone file keeps its name."""
    return {"data": Data(Path(dataset.path, dataset.metadata.get("file", "")))} if dataset else {}


def log_metrics(artifact: Artifact, metrics: Mapping[str, float | None]) -> None:
    """Show metrics in the KFP UI. One that is not finite would end the run, so it is left out."""
    artifact.metadata.update({k: v for k, v in metrics.items() if v is not None and math.isfinite(v)})


def load_secrets() -> None:
    for file in (Path(WEBHOOK_FOLDER, NOTIFY), *Path(SECRET_FOLDER).glob("[!.]*")):
        if file.is_file():
            os.environ.setdefault(file.name, os.fsdecode(file.read_bytes()))
