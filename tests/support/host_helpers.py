"""What the tests of multi-host jobs share."""

import re

from helpers import eventually
from made import TRAINER, request_of

from tuneline.jobs.kubernetes.manifests import unit_manifests
from tuneline.records import Run


def run_on_gke(**given):
    gke = {"backend": "kubernetes", "store": "gs://runs", "checkpoint_claim": "shared", "image": "trainer:1"}
    return request_of(**gke | given).run(Run, "job-1", kind="job", created=0, work=TRAINER)


def unit_objects(**given):
    return unit_manifests(run_on_gke(**given), "u0")


def announced(job, what, hosts):
    """Wait until `hosts` hosts have announced `what`. Returns `(child, runner)` process ids by host."""

    def found():
        assert not job.status().state.final, job.logs()
        pattern = rf"\[host (\d+)\] {what}: rank \d+ of {hosts}, child (\d+), runner (\d+)"
        pids = {
            int(host): (int(child), int(runner)) for host, child, runner in re.findall(pattern, job.logs())
        }
        return pids if len(pids) == hosts else None

    return eventually(found, timeout=300)


def events(job):
    return [
        (each.reason, each.hosts, each.steps_lost or 0) for task in job.status().tasks for each in task.events
    ]
