"""Multi-host jobs as real pods, and JobSets before a real API server."""

import os
from pathlib import Path

import host_tasks
import pytest
import yaml
from helpers import eventually
from host_helpers import announced, events, run_on_gke, shared_claim, unit_objects

import tuneline
from tuneline.accelerators.providers import GKE_POOL
from tuneline.cluster.apiserver import ClusterError
from tuneline.cluster.resources import JOB_SETS, Resource, condition, name_of
from tuneline.jobs.kubernetes import multihost
from tuneline.jobs.kubernetes.labels import UNIT_LABEL
from tuneline.jobs.kubernetes.manifests import unit_manifests

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def claim(sandbox):
    with shared_claim(sandbox) as name:
        yield name


def test_keras_on_two_pods_saves_and_shrinks_on_eviction_and_grows_again(kubernetes, claim, nothing_left):
    train = tuneline.run(hosts=2, min_hosts=1, checkpoint_claim=claim)(host_tasks.fit)
    job = train.run_async([(8, 2), (20, 1)])
    announced(job, "step 8", 2)
    (first,) = kubernetes.pods({"batch.kubernetes.io/job-completion-index": "0"})
    kubernetes.evict(first)

    assert job.result() == pytest.approx(host_tasks.unbroken_weights(), abs=1e-5)
    assert events(job) == [("HostPreempted", 1, 0), ("HostJoined", 2, 0)]
    assert job.status().tasks[0].attempts == 1


def test_a_slice_keeps_to_one_pool_and_keeps_other_slices_out(kubernetes, node):
    """The scheduler alone decides this, so the pods get an image that is never run."""
    node.offer("tpu-v6e-2x4")
    node.capacity({"google.com/tpu": "64"})

    def start(unit):
        run = run_on_gke(accelerator="tpu-v6e-2x4", checkpoint_claim="absent")
        job = unit_manifests(run, unit)[0]
        pod = job["spec"]["template"]["spec"]
        pod |= {"volumes": [], "initContainers": [], "terminationGracePeriodSeconds": 0}
        pod["containers"][0] |= {"volumeMounts": [], "imagePullPolicy": "Never"}
        kubernetes.admin.create(job)

    def both(unit, status, words=""):
        found = [condition(pod, "PodScheduled", status) for pod in kubernetes.pods({UNIT_LABEL: unit})]
        return sum(bool(each) and words in each.get("message", "") for each in found) == 2

    start("u0")
    eventually(lambda: both("u0", "False", "pod affinity rules"))
    node.label({GKE_POOL: "first"})
    eventually(lambda: both("u0", "True"))
    start("u1")
    eventually(lambda: both("u1", "False", "anti-affinity rules"))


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
