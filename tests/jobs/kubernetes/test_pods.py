"""What happens to real pods: evictions, placement, Secrets and claims."""

import json
import secrets
from pathlib import Path

import pod_tasks
import pytest
from helpers import cli, eventually

import tuneline
from tuneline import State
from tuneline.cluster.pools import list_pools
from tuneline.cluster.resources import JOBS, Resource, name_of
from tuneline.jobs.kubernetes.labels import run_labels

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("nothing_left")]


def test_a_batch_outlives_its_drivers_eviction_with_no_client(kubernetes):
    batch = tuneline.run(pod_tasks.after_gate).run_async_map([10, 20], max_concurrent=1)
    eventually(lambda: "waiting with 10" in batch.logs(0))
    (driver,) = kubernetes.pods(run_labels(batch.run, "driver"))

    kubernetes.evict(driver)
    eventually(lambda: name_of(driver) not in map(name_of, kubernetes.pods()))
    batch.folder.store.put("gate", b"")
    eventually(lambda: batch.folder.summary().state.final)  # Waiting on the handle could revive the driver.

    assert batch.results() == [10, 20]
    assert [task.attempts for task in batch.statuses()] == [1, 1]


def test_an_evicted_task_resumes_from_its_checkpoint_without_a_retry(kubernetes):
    job = tuneline.run(pod_tasks.save_when_warned, retries=0).run_async()
    eventually(lambda: "training" in job.logs())

    kubernetes.evict(*kubernetes.pods(run_labels(job.run, "u0")))

    assert job.result() == "resumed from step 7"
    assert job.folder.attempt("0", 1).reason == "Preempted"
    assert job.status().tasks[0].attempts == 2


def test_a_gpu_pod_waits_for_the_label_and_the_capacity_and_says_so(kubernetes, node):
    job = tuneline.run(pod_tasks.bowl, accelerator="gpu-l4").run_async(5)

    def waits_for(cause):
        return (status := job.status()).reason == "Unschedulable" and cause in status.message and status

    status = eventually(lambda: waits_for("didn't match Pod's node affinity/selector"))
    assert status.state is State.PENDING
    assert "cloud.google.com/gke-accelerator=nvidia-l4" in status.message
    assert "tuneline pool add" in status.message

    node.label({"cloud.google.com/gke-accelerator": "nvidia-l4"})
    eventually(lambda: waits_for("Insufficient nvidia.com/gpu"))

    node.capacity({"nvidia.com/gpu": "2"})
    assert job.result() == 9
    assert job.status().accelerator_hours > 0
    (pool,) = list_pools(kubernetes.admin)
    assert (pool.accelerator, pool.ready, pool.devices) == ("gpu-l4x2", 1, 2)
    assert "may not list nodes" in cli("pool", "list", code=2).stderr


def test_tasks_share_a_pod_and_get_secrets_but_no_rights(kubernetes):
    secret = {"metadata": {"name": "licence"}, "stringData": {"LICENCE": "from a Secret"}}
    kubernetes.admin.create({"apiVersion": "v1", "kind": "Secret", **secret})
    look = tuneline.run(
        pod_tasks.surroundings, secrets=["licence"], env={"MOOD": "$(HOME) $$"}, tasks_per_pod=2
    )

    batch = look.run_async_map(["LICENCE", "MOOD"], max_concurrent=1)
    spec = json.dumps(eventually(lambda: kubernetes.admin.list(JOBS, run_labels(batch.run, "u0"))))
    first, second = batch.results()

    assert (first["value"], second["value"]) == ("from a Secret", "$(HOME) $$")
    assert first["pod"] == second["pod"]
    assert first["user"] != 0
    assert not first["token"]
    assert "MOOD" not in spec
    assert "from a Secret" not in spec


@pytest.fixture
def claim(kubernetes, tmp_path):
    """A ReadWriteMany claim on a folder that the node and this machine share."""
    name, folder = f"shared-{secrets.token_hex(4)}", tmp_path / "shared store"
    folder.mkdir()
    both = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    volume = both | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": str(folder), "type": "Directory"}}
    volume["claimRef"] = {"namespace": kubernetes.namespace, "name": name}  # Binds without a periodic sync.
    wanted = both | {"resources": {"requests": {"storage": "1Gi"}}}
    kinds = {"PersistentVolume": volume, "PersistentVolumeClaim": wanted}
    made = [
        kubernetes.admin.create({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
        for kind, spec in kinds.items()
    ]
    yield name, folder
    for each in made:
        kubernetes.admin.delete(Resource.of(each), name)


def test_the_store_may_be_a_folder_on_a_shared_claim(claim):
    name, folder = claim
    look = tuneline.run(pod_tasks.surroundings, store=folder, store_claim=name, volumes={"/data": name})

    job = look.run_async("TUNELINE_STORE")

    assert job.result()["value"] == str(folder)
    assert Path(job.output_uri, "note.txt").read_text() == "kept"
    job.delete()
    assert not (folder / "runs" / job.id).exists()
