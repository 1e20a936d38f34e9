"""What is refused before submitting, and the objects that the rest becomes."""

import pytest
from host_helpers import run_on_gke, unit_objects
from made import request_of

from tuneline import InputError
from tuneline.jobs.kubernetes import multihost

GKE = {"backend": "kubernetes", "store": "gs://runs", "checkpoint_claim": "shared"}


@pytest.mark.parametrize(
    ("options", "hosts"),
    [
        ({"accelerator": "tpu-v6e-2x4"}, 2),
        ({"accelerator": "tpu-v6e-4x4", "slices": 3, "min_hosts": 8}, 12),
        ({"accelerator": "gpu-l4", "hosts": 3, "min_hosts": 2}, 3),
        ({"accelerator": "tpu-v6e-4x4", "pathways": True, "checkpoint_claim": None}, 4),
    ],
)
def test_hosts_follow_from_the_accelerator(options, hosts):
    assert request_of(**GKE | options).task.hosts == hosts


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"hosts": 2, "checkpoint_claim": None}, "Set checkpoint_claim"),
        ({"hosts": 2, "backend": "local"}, "Use a folder"),
        ({"hosts": 2, "min_hosts": 3}, "Give more hosts"),
        ({"min_hosts": 1}, "Give more hosts"),
        ({"hosts": 2, "pack": 2, "reuse_workers": True}, "(?s)pack shares.*reuse_workers shares"),
        ({"accelerator": "gpu-l4", "slices": 2}, "Use hosts=2"),
        ({"accelerator": "tpu-v6e-4x4", "hosts": 2}, "Leave hosts out"),
        ({"accelerator": "tpu-v6e-4x4", "slices": 2, "min_hosts": 2}, "a multiple of 4"),
        ({"accelerator": "gpu-l4", "pathways": True}, "needs a TPU"),
        ({"accelerator": "tpu-v6e-4x4", "pathways": True, "backend": "local"}, "only on GKE"),
        ({"accelerator": "tpu-v6e-4x4", "pathways": True, "store": "s3://runs"}, "gs:// URL"),
    ],
)
def test_what_cannot_work_is_refused_with_its_fix(options, fix):
    with pytest.raises(InputError, match=fix):
        request_of(**GKE | options)


def test_one_slice_is_an_indexed_job_that_its_service_names():
    job, service = unit_objects(accelerator="tpu-v6e-4x4")
    template = job["spec"]["template"]
    assert (job["spec"]["completionMode"], job["spec"]["completions"], job["spec"]["parallelism"]) == (
        "Indexed",
        4,
        4,
    )
    assert (service["metadata"]["name"], service["spec"]["clusterIP"]) == (
        template["spec"]["subdomain"],
        "None",
    )
    assert service["spec"]["selector"].items() <= template["metadata"]["labels"].items()


def test_a_job_that_may_shrink_is_kept_out_of_kueue():
    with pytest.raises(InputError, match="Leave out min_hosts"):
        multihost.check(run_on_gke(hosts=2, min_hosts=1, queue="team"), None)


def test_several_slices_are_one_queued_jobset():
    (jobset,) = unit_objects(accelerator="tpu-v6e-4x4", slices=3, queue="team")
    (slices,) = jobset["spec"]["replicatedJobs"]
    assert (slices["replicas"], slices["template"]["spec"]["completions"]) == (3, 4)
    assert jobset["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "team"


def test_pathways_runs_the_users_code_once_and_off_the_tpus():
    (jobset,) = unit_objects(accelerator="tpu-v5p-2x2x2", slices=3, min_hosts=4, pathways=True)
    head, workers = (each["template"]["spec"] for each in jobset["spec"]["replicatedJobs"])
    assert (head["completions"], workers["completions"], jobset["spec"]["replicatedJobs"][1]["replicas"]) == (
        1,
        2,
        3,
    )
    assert "google.com/tpu" not in str(head)
    assert "tuneline.runtime.runner" in head["template"]["spec"]["containers"][0]["command"]
    manager, proxy = head["template"]["spec"]["initContainers"]
    (worker,) = workers["template"]["spec"]["containers"]
    name = jobset["metadata"]["name"]
    assert {"--instance_count=3", "--instance_type=tpuv5:2x2x2", "--server_port=29001"} <= set(
        manager["args"]
    )
    assert "--num_elastic_slices=1" in proxy["args"]
    assert f"--resource_manager_address={name}-head-0-0.{name}:29001" in worker["args"]
    assert worker["resources"]["limits"] == {"google.com/tpu": "4"}
