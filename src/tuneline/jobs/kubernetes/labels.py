"""The names and labels of a run's objects. They follow from the run, so nothing is created twice."""

import hashlib
import re

from tuneline.cluster.kueue import QUEUE_LABEL as QUEUE_LABEL
from tuneline.records import Run

RUN_LABEL = "tuneline/run"
UNIT_LABEL = "tuneline/unit"
DRIVER = "driver"


def run_name(run: Run) -> str:
    """A DNS label of at most 33 characters. Its hash tells apart equal ids in different stores."""
    slug = re.sub(r"[^a-z0-9]+", "-", run.id.lower())[:24].strip("-")
    digest = hashlib.sha256(f"{run.settings.store}\n{run.id}".encode(errors="replace")).hexdigest()[:6]
    return f"{slug}-{digest}" if slug[:1].isalpha() else f"t-{slug}-{digest}"


def job_name(run: Run, unit: str) -> str:
    return f"{run_name(run)}-{unit}"


def run_labels(run: Run, unit: str | None = None) -> dict[str, str]:
    labels = {"app.kubernetes.io/managed-by": "tuneline", RUN_LABEL: run_name(run)}
    return labels | ({UNIT_LABEL: unit} if unit else {})
