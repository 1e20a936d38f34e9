"""Multi-host jobs as real pods, and JobSets before a real API server."""

import os
import shutil
import tempfile
from pathlib import Path

import host_tasks
import pytest
import yaml
from helpers import eventually
from host_helpers import announced, events, run_on_gke, unit_objects

import tuneline
from tuneline.cluster.apiserver import ClusterError
from tuneline.cluster.resources import JOB_SETS, Resource, name_of
from tuneline.jobs.kubernetes import multihost

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def claim(sandbox):
    """A ReadWriteMany claim on a folder of the one node."""
    folder, name = tempfile.mkdtemp(dir="/tmp"), f"{sandbox.namespace}-checkpoints"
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


def test_keras_on_two_pods_saves_and_shrinks_on_eviction_and_grows_again(kubernetes, claim, nothing_left):
    train = tuneline.run(hosts=2, min_hosts=1, checkpoint_claim=claim)(host_tasks.fit)
    job = train.run_async([(8, 2), (20, 1)])
    announced(job, "step 8", 2)
    (first,) = kubernetes.pods({"batch.kubernetes.io/job-completion-index": "0"})
    kubernetes.evict(first)

    assert job.result() == pytest.approx(host_tasks.unbroken_weights(), abs=1e-5)
    assert events(job) == [("HostPreempted", 1, 0), ("HostJoined", 2, 0)]
    assert job.status().tasks[0].attempts == 1


def test_several_slices_are_refused_without_jobset(sandbox):
    if sandbox.admin.serves(JOB_SETS):
        pytest.skip("this cluster has JobSet")
    with pytest.raises(tuneline.SetupError, match="need JobSet"):
        multihost.check(run_on_gke(accelerator="tpu-v6e-4x4", slices=2), sandbox.admin)


@pytest.fixture
def jobsets(sandbox):
    if sandbox.admin.serves(JOB_SETS):
        yield
        return
    if not (path := os.environ.get("TUNELINE_TEST_JOBSET_CRD")):
        pytest.skip("TUNELINE_TEST_JOBSET_CRD does not name JobSet's CRD")
    crd = sandbox.admin.create(yaml.load(Path(path).read_bytes(), yaml.CSafeLoader))
    eventually(lambda: sandbox.admin.serves(JOB_SETS))
    yield
    sandbox.admin.delete(Resource.of(crd), name_of(crd))
    eventually(lambda: not sandbox.admin.serves(JOB_SETS))


def try_out(cluster, manifest):
    """Without `Strict` the server drops an unknown field in silence."""
    path, query = (
        Resource.of(manifest).path(cluster.namespace),
        {"dryRun": "All", "fieldValidation": "Strict"},
    )
    return cluster.request("validate", "POST", path, query, manifest)


JOBSETS = [
    {"accelerator": "tpu-v6e-4x4", "slices": 2, "spot": True},
    {"accelerator": "tpu-v6e-4x4", "slices": 2, "min_hosts": 4, "pathways": True},
]


def test_jobsets_meet_jobsets_own_schema(sandbox, jobsets):
    for options in JOBSETS:
        (jobset,) = unit_objects(**options)
        assert try_out(sandbox.admin, jobset)["metadata"]["uid"]
        jobset["spec"]["replicatedJobs"][0]["template"]["spec"]["paralelism"] = 1
        with pytest.raises(ClusterError, match="paralelism"):
            try_out(sandbox.admin, jobset)


@pytest.mark.parametrize("options", JOBSETS)
def test_the_jobs_and_pods_of_a_jobset_would_be_admitted(sandbox, options):
    eventually(lambda: sandbox.admin.get(Resource("v1", "ServiceAccount"), "default"))
    for each in unit_objects(**options)[0]["spec"]["replicatedJobs"]:
        spec, named = each["template"]["spec"], {"metadata": {"name": each["name"]}}
        job = {"apiVersion": "batch/v1", "kind": "Job", "spec": spec}
        pod = {"apiVersion": "v1", "kind": "Pod", "spec": spec["template"]["spec"]}
        assert all(try_out(sandbox.admin, manifest | named)["metadata"]["uid"] for manifest in (job, pod))
