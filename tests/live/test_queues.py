"""What only real Kueue and JobSet can show. The node claims its accelerators, and pods compute on the CPU."""

import threading
from contextlib import suppress

import host_tasks
import pod_tasks
import pytest
from helpers import eventually
from host_helpers import announced, events, shared_claim

import tuneline
from tuneline import State
from tuneline.accelerators.providers import GKE_POOL
from tuneline.cluster.apiserver import ClusterError
from tuneline.cluster.resources import JOB_SETS, JOBS, LOCAL_QUEUES, NODES, PODS, Resource, condition, name_of
from tuneline.jobs.kubernetes import pods
from tuneline.jobs.kubernetes.labels import QUEUE_LABEL
from tuneline.store import Store

pytestmark = [pytest.mark.live, pytest.mark.xdist_group("queues")]

URGENT = "kueue.x-k8s.io/priority-class"


class Queue:
    """The LocalQueue `team`, with a ClusterQueue of its own. Its room is in pods of 10m CPU."""

    def __init__(self, sandbox):
        self.admin, self.name, self._image = sandbox.admin, sandbox.namespace, sandbox.settings.image
        self.objects = [
            self._object("ResourceFlavor", self.name),
            self._object("ClusterQueue", self.name, spec=self._quota(0)),
            self._object("WorkloadPriorityClass", self.name, value=1000),
            self._object("LocalQueue", "team", spec={"clusterQueue": self.name}),
        ]

    def make_room(self, count):
        self.admin.patch(Resource.of(self.objects[1]), self.name, {"spec": self._quota(count)})

    def urgent(self, count):
        """Start a Job of a higher priority, with so many pods."""
        template = pods.restricted_pod(self._image, ["sleep", "3600"])
        # Not 0: a pod that vanishes as it starts crashes a kubelet that has no cgroups.
        template["spec"]["terminationGracePeriodSeconds"] = 1
        metadata = {"name": "urgent", "labels": {QUEUE_LABEL: "team", URGENT: self.name}}
        spec = {"parallelism": count, "template": template}
        self.admin.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})

    def _quota(self, count):
        amounts = {"cpu": f"{10 * count}m", "memory": "100Gi", "google.com/tpu": 100}
        resources = [{"name": name, "nominalQuota": amount} for name, amount in amounts.items()]
        group = {"coveredResources": list(amounts), "flavors": [{"name": self.name, "resources": resources}]}
        preemption = {"withinClusterQueue": "LowerPriority"}
        return {"namespaceSelector": {}, "resourceGroups": [group], "preemption": preemption}

    def _object(self, kind, name, **fields):
        return {"apiVersion": LOCAL_QUEUES.api_version, "kind": kind, "metadata": {"name": name}, **fields}


@pytest.fixture
def queue(kubernetes):
    if not kubernetes.admin.serves(LOCAL_QUEUES):
        pytest.skip("this cluster has no Kueue")
    queue, admin = Queue(kubernetes), kubernetes.admin
    for each in queue.objects:
        admin.create(each)
    yield queue
    kubernetes.empty()
    for each in reversed(queue.objects):
        admin.delete(Resource.of(each), name_of(each))
    eventually(lambda: not any(admin.get(Resource.of(each), name_of(each)) for each in queue.objects))


@pytest.fixture
def two_pools(kubernetes, node):
    """JobSet gives each slice a pool of its own. There is one node, so the test binds the rest to it."""
    admin, done = kubernetes.admin, threading.Event()
    if not admin.serves(JOB_SETS):
        pytest.skip("this cluster has no JobSet")
    node.offer("tpu-v6e-2x4")
    node.capacity({"google.com/tpu": "64"})
    node.label({GKE_POOL: "only"})

    def bind():
        while not done.wait(0.5):
            for pod in kubernetes.pods():
                if "anti-affinity" in (condition(pod, "PodScheduled", "False") or {}).get("message", ""):
                    path = f"{PODS.path(admin.namespace)}/{name_of(pod)}/binding"
                    body = {"metadata": {"name": name_of(pod)}, "target": {"name": node_name}}
                    with suppress(ClusterError):
                        admin.request("bind", "POST", path, body=body)

    node_name = name_of(admin.list(NODES)[0])
    (binder := threading.Thread(target=bind)).start()
    yield
    done.set()
    binder.join()
    for each in admin.list(JOB_SETS):
        admin.delete(JOB_SETS, name_of(each))


@pytest.fixture
def claim(sandbox):
    with shared_claim(sandbox) as name:
        yield name


def tasks_are(handle, state, words=""):
    def probe():
        tasks = handle.status().tasks
        return (
            tasks and all(task.state is state and words in (task.message or "") for task in tasks) and tasks
        )

    return eventually(probe, timeout=300)


def open_gate(handle):
    Store.open(handle.run.settings).put("gate", b"")


def test_a_sweep_is_queued_admitted_preempted_and_resumed_with_no_retry(kubernetes, queue):
    sweep = tuneline.run(pod_tasks.save_when_warned, queue="team", cpu="10m", retries=0).run_async_map(
        [(), ()]
    )
    assert {task.reason for task in tasks_are(sweep, State.PENDING, "insufficient quota for cpu")} == {
        "Queued"
    }

    queue.make_room(2)
    eventually(lambda: sweep.logs().count("training") == 2, timeout=300)

    queue.urgent(2)
    tasks_are(sweep, State.PENDING, "insufficient unused quota for cpu")

    queue.admin.delete(JOBS, "urgent")
    assert sweep.results() == ["resumed from step 7"] * 2
    assert [sweep.folder.attempt(task.name, 1).reason for task in sweep.status().tasks] == ["Preempted"] * 2
    eventually(lambda: not kubernetes.leftovers())


def test_a_mistyped_queue_is_refused_and_one_that_goes_away_is_explained(queue):
    with pytest.raises(tuneline.SetupError, match=r"no Kueue queue 'taem'\. Did you mean 'team'"):
        tuneline.run(pod_tasks.bowl, queue="taem").run_async(1)
    assert tuneline.list_runs() == []

    job = tuneline.run(pod_tasks.bowl, queue="team", retries=3).run_async(1)
    tasks_are(job, State.PENDING, "waits in the Kueue queue team")
    queue.admin.delete(LOCAL_QUEUES, "team")
    (task,) = tasks_are(job, State.FAILED, "has no Kueue queue 'team'")
    assert (task.reason, task.attempts) == ("MissingQueue", 1)


def two_slices(claim, **options):
    options |= {"accelerator": "tpu-v6e-2x4", "slices": 2, "checkpoint_claim": claim, "cpu": "10m"}
    return tuneline.run(host_tasks.count_starts, **options).run_async()


def test_two_slices_outlive_pods_that_are_evicted_and_one_that_fails(kubernetes, two_pools, claim):
    def pod_of(index):
        labels = {"jobset.sigs.k8s.io/job-index": "1", "batch.kubernetes.io/job-completion-index": index}
        return next(pod for pod in kubernetes.pods(labels) if pod["status"]["phase"] == "Running")

    job = two_slices(claim)
    announced(job, "start 1", 4)
    kubernetes.evict(pod_of("1"))
    announced(job, "start 2", 4)

    # A node that shuts down leaves its pods behind as failed ones, and a slice's first pod is special.
    Store.open(job.run.settings).put("stop-start-2-of-host-2", b"")
    announced(job, "start 3", 4)
    kubernetes.evict(pod_of("1"))
    announced(job, "start 4", 4)

    open_gate(job)
    assert job.result() == {"starts": 4, "hosts": 4, "slices": "2"}
    assert [reason for reason, *_ in events(job)] == ["HostPreempted", "HostJoined"] * 3
    assert job.status().tasks[0].attempts == 1
    eventually(lambda: not kubernetes.leftovers() and not kubernetes.admin.list(JOB_SETS))


def test_kueue_preempts_and_resumes_two_slices_as_one(kubernetes, queue, two_pools, claim):
    job = two_slices(claim, queue="team")
    tasks_are(job, State.PENDING, "insufficient quota for cpu")
    queue.make_room(4)
    announced(job, "start 1", 4)

    queue.urgent(1)
    tasks_are(job, State.PENDING, "Kueue queue team")
    queue.admin.delete(JOBS, "urgent")
    announced(job, "start 2", 4)

    open_gate(job)
    assert job.result() == {"starts": 2, "hosts": 4, "slices": "2"}
    assert job.status().tasks[0].attempts == 1
