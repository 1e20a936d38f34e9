"""What a search's experiment trackers need from the submitter, and refusing what could not work."""

import importlib.util
import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from tuneline.credentials import is_credential
from tuneline.errors import InputError, SetupError
from tuneline.records import TaskOptions
from tuneline.settings import Settings, refuse_password

LOGDIR = "TENSORBOARD_LOGDIR"
_URI = "MLFLOW_TRACKING_URI"
_MLFLOW = re.compile(r"MLFLOW_(TRACKING_URI|TRACKING_INSECURE_TLS|EXPERIMENT_(NAME|ID)|WORKSPACE)")


def tracker_variables(settings: Settings, options: TaskOptions) -> dict[str, str]:
    """The variables to keep with the run, for any driver of it. None is a credential."""
    given, kept = os.environ | options.env, dict[str, str]()
    for tracker in settings.trackers:
        if settings.backend == "local" and not importlib.util.find_spec(tracker):
            raise SetupError(
                f'{tracker} is not installed. In a clone of tuneline, run: pip install ".[{tracker}]"',
                reason="MissingExtra",
            )
        kept |= (
            _of_mlflow(given, settings, options) if tracker == "mlflow" else _of_tensorboard(given, settings)
        )
    return kept


def _of_mlflow(given: Mapping[str, str], settings: Settings, options: TaskOptions) -> dict[str, str]:
    kept = {k: v for k, v in given.items() if v and _MLFLOW.fullmatch(k) and not is_credential(k, v)}
    uri = kept.get(_URI, "")
    if settings.backend == "local":
        if not given.get(_URI):
            raise InputError(f"The tracker mlflow needs {_URI}, such as http://localhost:5000. Export it.")
        if file := re.fullmatch(r"(sqlite:///|file:|(?!databricks$)(?=[^:]+$))(?!/)(.+)", uri):
            kept[_URI] = file[1] + os.path.abspath(file[2])  # The driver runs in another folder.
    elif (uri or not options.secrets) and not _is_for_pods(uri):
        raise InputError(
            f"On a cluster the tracker mlflow needs {_URI}: a server's URL as pods reach it, with no "
            "password. Export it, or give it in env. Credentials go in a Secret that secrets names."
        )
    return kept


def _is_for_pods(uri: str) -> bool:
    is_server = uri.startswith(("http://", "https://", "databricks"))
    return is_server and urlsplit(uri).hostname not in ("localhost", "127.0.0.1", "::1")


def _of_tensorboard(given: Mapping[str, str], settings: Settings) -> dict[str, str]:
    logdir = given.get(LOGDIR) or given.get("TENSORBOARD_LOG_DIR")
    if not logdir:
        return {}
    if "://" in logdir:
        refuse_password(logdir, LOGDIR)
        return {LOGDIR: logdir}
    if settings.backend != "local":
        raise InputError(
            f"Pods cannot reach the folder {LOGDIR}. Give a bucket URL, or unset it to use the store."
        )
    return {LOGDIR: os.path.abspath(os.path.expanduser(logdir))}
