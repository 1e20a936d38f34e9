"""What the tests of multi-host jobs share."""

import os
import re
import secrets
import shutil
import tempfile
from contextlib import contextmanager

from helpers import eventually
from made import TRAINER, request_of

from tuneline.cluster.resources import Resource
from tuneline.jobs.kubernetes.manifests import unit_manifests
from tuneline.records import Run


def run_on_gke(**given):
    gke = {"backend": "kubernetes", "store": "gs://runs", "checkpoint_claim": "shared", "image": "trainer:1"}
    return request_of(**gke | given).run(Run, "job-1", kind="job", created=0, work=TRAINER)


def unit_objects(**given):
    return unit_manifests(run_on_gke(**given), "u0")


@contextmanager
def shared_claim(sandbox):
    """A ReadWriteMany claim on a folder of the one node."""
    folder, name = tempfile.mkdtemp(dir="/tmp"), f"{sandbox.namespace}-{secrets.token_hex(2)}"
    os.chmod(folder, 0o777)
    common = {"apiVersion": "v1", "metadata": {"name": name}}
    spec, size = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}, {"storage": "1Gi"}
    volume = common | {
        "kind": "PersistentVolume",
        "spec": spec | {"capacity": size, "hostPath": {"path": folder}},
    }
    bound = spec | {"volumeName": name, "resources": {"requests": size}}
    objects = [volume, common | {"kind": "PersistentVolumeClaim", "spec": bound}]
    for each in objects:
        sandbox.admin.create(each)
    yield name
    for each in objects:
        sandbox.admin.delete(Resource.of(each), name)
    shutil.rmtree(folder)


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
