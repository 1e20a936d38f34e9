"""What is sent to a cluster, and how its answers are read. The cluster tests send it for real."""

import json
import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from made import TRAINER

from tuneline.cluster.stalls import pod_stall
from tuneline.errors import SetupError
from tuneline.jobs.kubernetes.access import check_shared_store
from tuneline.jobs.kubernetes.manifests import driver_job, unit_manifests
from tuneline.jobs.kubernetes.pod_outcomes import runner_ending
from tuneline.records import Run, TaskOptions
from tuneline.settings import Settings


def run(id="sweep", options=None, **settings):
    settings = Settings(**{"backend": "kubernetes", "image": "img:1", "store": "s3://b/p"} | settings)
    return Run(
        id=id, kind="batch", created=0, settings=settings, work=TRAINER, options=TaskOptions(**options or {})
    )


def pod_of(job):
    pod = job["spec"]["template"]["spec"]
    return pod, pod["containers"][0]


def test_options_reach_the_task_and_not_the_driver():
    options = {
        "accelerator": "gpu-l4",
        "cpu": "3",
        "memory": "8Gi",
        "secrets": ["hub"],
        "env": {"MOOD": "calm"},
    }
    options["volumes"] = {"/data": "sets", "/again": "sets"}
    sweep = run(options=options, queue="team", service_account="trainer", store_secret="keys")

    (unit,), driver = unit_manifests(sweep, "u3"), driver_job(sweep)

    pod, container = pod_of(unit)
    assert container["resources"] == {
        "requests": {"cpu": "3", "memory": "8Gi", "nvidia.com/gpu": "1"},
        "limits": {"memory": "8Gi", "nvidia.com/gpu": "1"},
    }
    assert container["envFrom"] == [{"secretRef": {"name": "keys"}}, {"secretRef": {"name": "hub"}}]
    assert sum("persistentVolumeClaim" in volume for volume in pod["volumes"]) == 1
    assert (pod["serviceAccountName"], pod["automountServiceAccountToken"]) == ("trainer", False)
    assert unit["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "team"
    assert "calm" not in json.dumps([unit, driver])
    assert not re.search("nvidia|kueue|hub|sets|trainer", json.dumps(driver))


def test_pods_get_their_own_address_of_the_store_with_dollars_escaped():
    sweep = run(
        store="s3://b/$(HOME)", store_endpoint="http://localhost:9000", store_pod_endpoint="http://s3:9000"
    )

    env = {each["name"]: each["value"] for each in pod_of(driver_job(sweep))[1]["env"]}

    assert (env["TUNELINE_STORE"], env["TUNELINE_STORE_ENDPOINT"]) == ("s3://b/$$(HOME)", "http://s3:9000")


def test_names_are_valid_and_differ_between_runs_and_stores():
    runs = [run("A" * 127 + "1"), run("A" * 127 + "2"), run("9._x"), run(), run(store="s3://other")]

    names = {unit_manifests(each, "u99999")[0]["metadata"]["name"] for each in runs}

    assert len(names) == len(runs)
    assert all(re.fullmatch(r"[a-z][-a-z0-9]{0,40}[0-9]", name) for name in names)


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"store": "/home/me/.tuneline"}, "store_claim"),
        ({"store_endpoint": "http://127.0.0.1:9000"}, "store_pod_endpoint"),
        ({"store_claim": "shared"}, "Remove store_claim"),
    ],
)
def test_a_store_that_pods_cannot_reach_is_refused(settings, fix):
    with pytest.raises(SetupError, match=fix):
        check_shared_store(run(**settings).settings)


def pod(phase, state, seconds_old=0, **status):
    spec, _ = pod_of(unit_manifests(run(options={"memory": "2Gi"}), "u0")[0])
    status |= {"phase": phase, "startTime": (datetime.now(UTC) - timedelta(seconds=seconds_old)).isoformat()}
    status["containerStatuses"] = [{"name": "main", "image": "img:1", "state": state}]
    return {"metadata": {"name": "p", "namespace": "ml"}, "spec": spec, "status": status}


@pytest.mark.parametrize(
    ("ended", "status", "reason", "words"),
    [
        ({"exitCode": 137, "reason": "OOMKilled"}, {}, "OutOfMemory", "more than its 2Gi of memory"),
        ({"exitCode": 137, "reason": "Error"}, {}, "Lost", "code 137"),
        ({"exitCode": 137}, {"reason": "Evicted", "message": "ephemeral storage"}, "Evicted", "ephemeral"),
        (
            {"exitCode": 1, "message": "No module named 'tuneline'"},
            {},
            "ImageWithoutTuneline",
            "img:1 holds an older",
        ),
        (
            {"exitCode": 78, "message": "[tuneline] Installing.\nNo solution"},
            {},
            "EnvironmentFailed",
            "No sol",
        ),
        (None, {"reason": "OutOfcpu", "message": "Node didn't have enough"}, "Lost", "didn't have enough"),
    ],
)
def test_endings_that_the_test_cluster_cannot_cause(ended, status, reason, words):
    ending = runner_ending(pod("Failed", {"terminated": ended} if ended else {}, **status))

    assert ending.reason == reason
    assert words in ending.message


@pytest.mark.parametrize(
    ("reason", "message", "at_once", "in_the_end"),
    [
        ("ErrImagePull", "docker.io/library/img:1: not found", True, True),
        ("ErrImagePull", "dial tcp: lookup registry: no such host", False, True),
        ("ErrImagePull", "unexpected status: 429 Too Many Requests", False, False),
        ("CreateContainerConfigError", 'secret "keys" not found', False, True),
        ("CreateContainerConfigError", "failed to sync secret cache: timed out", False, False),
    ],
)
def test_only_what_cannot_heal_is_fatal(reason, message, at_once, in_the_end):
    waiting = {"waiting": {"reason": reason, "message": message}}

    assert [pod_stall(pod("Pending", waiting, age)).fatal for age in (0, 600)] == [at_once, in_the_end]


def test_a_busy_kubelets_first_try_at_a_mount_is_no_stall():
    event = {"message": 'MountVolume.SetUp failed for volume "reader" : failed to sync configmap cache'}
    events = SimpleNamespace(list=lambda *_, fields: [event] * (fields["reason"] == "FailedMount"))
    unready = [{"type": "PodReadyToStartContainers", "status": "False"}]
    young, old = (pod("Pending", {}, age, conditions=unready) for age in (0, 600))
    young["metadata"]["uid"] = old["metadata"]["uid"] = "1"

    assert pod_stall(young, events) is None
    assert pod_stall(old, events).reason == "FailedMount"
