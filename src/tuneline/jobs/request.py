"""What a caller's options come to: the settings, how each task runs, and the run's own fields."""

import json
import os
import re
import secrets
import shlex
import socket
import time
from collections.abc import Mapping
from typing import Any, TypeVar

from tuneline.accelerators import parse_accelerator, usage
from tuneline.credentials import is_credential
from tuneline.env_files import read_env_file
from tuneline.errors import InputError
from tuneline.jobs import host_count
from tuneline.jobs.local.gpus import visible_gpus
from tuneline.jobs.tracking import tracker_variables
from tuneline.options import ObjectiveOptions, RunOptions, ScoreOptions, SettingsOptions, only, parse
from tuneline.printed import check_pattern
from tuneline.records import Objective, Run, Strategy, TaskOptions
from tuneline.runtime.child.calls import FRAMEWORK_PREFIXES
from tuneline.runtime.reporting import check_metric_name
from tuneline.settings import Settings, check_webhook_for_pods, load_settings
from tuneline.store import Store

R = TypeVar("R", bound=Run)

_ID = re.compile(r"[a-z]([-a-z0-9]{0,38}[a-z0-9])?")
# These describe the submitter's machine, and would be wrong on a cluster's.
_LOCAL_ONLY = ("JAX_PLATFORMS", "JAX_PLATFORM_NAME", "JAX_COMPILATION_CACHE_DIR", "KERAS_HOME")
_MOST_SECRET_BYTES = 100_000  # They travel in one variable, and Linux allows that 128 KiB.


class Request:
    """Parsed options, joined with the profile and the environment. Making one stores nothing."""

    def __init__(self, options: RunOptions) -> None:
        self.options = options
        self.settings = load_settings(**only(SettingsOptions, options))
        _check_env_file(self.settings)
        if self.settings.backend != "local":
            check_webhook_for_pods(self.settings)
        if self.settings.requirements:
            from tuneline.environments.requirement_files import resolved

            self.settings = resolved(self.settings)
        task = task_options(options)
        task = task.model_copy(update={"env": self._travelling() | task.env})
        self.task = host_count.resolve(task, self.settings)
        self.store = Store.open(self.settings)

    def concurrency(self, on_cluster: int = 64) -> int:
        """How many tasks run at once, unless the caller says."""
        if self.settings.backend != "local":
            return on_cluster
        accelerator = parse_accelerator(self.task.accelerator)
        gpus = len(visible_gpus()) if accelerator.kind == "gpu" else 0
        return max(1, (gpus // accelerator.count if gpus else os.cpu_count() or 1) // self.task.hosts)

    def run_id(self, default: str) -> str:
        chosen = self.options.get("id") or default
        if not _ID.fullmatch(chosen):
            raise InputError(
                f"{chosen!r} is not a valid id. Use up to 40 lower-case letters, digits and '-', "
                "starting with a letter."
            )
        return chosen

    def run(self, record: type[R], default_id: str, **fields: object) -> R:
        """The record of a run with these options."""
        common = {"id": self.run_id(default_id), "created": time.time(), "host": socket.gethostname()}
        if self.settings.notify or (self.settings.notify_secret and self.settings.backend != "local"):
            common["announces"] = "stalls" if "TUNELINE_KFP_RUN_ID" in os.environ else "all"
        if fields.get("kind") == "experiment":
            common["tracker_variables"] = tracker_variables(self.settings, self.task)
        elif self.options.get("trackers"):
            raise InputError(
                "trackers record searches, and this is none. Leave it out, or use tuneline.tune."
            )
        run = record.model_validate(common | {"settings": self.settings, "options": self.task} | fields)
        usage(run, 0)  # Refuses a bad rate now, rather than in the driver.
        return run

    def _travelling(self) -> dict[str, str]:
        left = _LOCAL_ONLY if self.settings.backend != "local" else ()
        return {
            name: value
            for name, value in sorted(os.environ.items())
            if name.startswith(FRAMEWORK_PREFIXES) and name not in left and not is_credential(name, value)
        }


def new_id(stem: str) -> str:
    """A fresh id that is also a valid name for Kubernetes and Katib."""
    stem = re.sub(r"^[^a-z]+", "", re.sub(r"[^a-z0-9]+", "-", stem.lower()))[:31].rstrip("-")
    return f"{stem or 'run'}-{secrets.token_hex(4)}"


def check_options(given: Mapping[str, object]) -> RunOptions:
    """Parse options that are kept for later, so that a mistake shows where it is made."""
    task_options(options := parse(RunOptions, given))
    return options


def task_options(options: RunOptions) -> TaskOptions:
    values = {name: value for name, value in options.items() if name in TaskOptions.model_fields}
    values["env"] = {name: _variable(name, value) for name, value in (options.get("env") or {}).items()}
    values["spot"] = parse_accelerator(options.get("accelerator") or "cpu").spot or bool(options.get("spot"))
    return TaskOptions.model_validate(values)


def objective_of(options: ObjectiveOptions) -> Objective | None:
    minimize, maximize = options.get("minimize"), options.get("maximize")
    if minimize is not None and maximize is not None:
        raise InputError("Give minimize or maximize, not both.")
    if minimize is not None:
        return Objective(name=check_metric_name(minimize), direction="minimize")
    return None if maximize is None else Objective(name=check_metric_name(maximize), direction="maximize")


def scoring(
    objective: Objective | None, options: ScoreOptions, stated: Mapping[str, Strategy] | None = None
) -> dict[str, object]:
    """The fields of a run that say how its objective is read. `stated` are an Experiment's strategies."""
    score, pattern, strategies = options.get("score"), options.get("metric_pattern"), dict(stated or {})
    if score and objective is None:
        raise InputError("score needs an objective. Add minimize or maximize.")
    if objective and score:
        strategies[objective.name] = (
            objective.best if score == "best" else "latest" if score == "last" else score
        )
    if pattern is not None:
        check_pattern(pattern, objective.name if objective else None)
    return {"objective": objective, "strategies": strategies, "metric_pattern": pattern}


def _check_env_file(settings: Settings) -> None:
    if not (path := settings.env_file):
        return
    if settings.backend != "local":
        raise InputError(
            "env_file cannot reach a cluster's pods without being stored. Make a Secret of it with: kubectl "
            f"create secret generic NAME --from-env-file={shlex.quote(path)}\n"
            'Then give secrets=["NAME"] (--secret NAME) and env_file="" (--env-file "").',
            reason="Unsupported",
        )
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"env_file {path} is not a plain file. Give one, since each new driver reads it.")
    if len(json.dumps(read_env_file(path))) > _MOST_SECRET_BYTES:
        raise InputError(f"env_file {path} is too large for an environment. Pass large values as files.")


def _variable(name: str, value: Any) -> str:
    if not re.fullmatch(r"[^=\0]+", name) or "\0" in str(value):
        raise InputError(f"env cannot set {name!r}. A name holds no '=', and neither part a NUL.")
    if is_credential(name, str(value)):
        raise InputError(
            f"env sets {name}, which looks like a credential, and env is stored. Local tasks inherit your "
            "environment, and env_file; on a cluster, put it in a Secret and name that in secrets=[...]."
        )
    return str(value)
