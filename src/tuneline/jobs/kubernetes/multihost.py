"""A unit of several hosts: an Indexed Job and its Service, or a JobSet. Building them contacts nothing."""

import copy
import signal

from tuneline.accelerators import parse_accelerator
from tuneline.accelerators.providers import GKE_POOL
from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.resources import JOB_SETS, PODS, SERVICES, Object, condition, name_of
from tuneline.errors import InputError, SetupError
from tuneline.jobs.kubernetes import pods
from tuneline.jobs.kubernetes.labels import run_labels
from tuneline.jobs.kubernetes.pod_outcomes import has_ended
from tuneline.jobs.kubernetes.shaping import shape_task
from tuneline.outcomes import Outcome, Reason
from tuneline.records import Run, State

_CRASHES_A_HOST = 5
_REPLACE_ME = [75, 128 + signal.SIGTERM]  # The runner lost the store, or was told to leave.
_ONE_SLICE_A_POOL = {"alpha.jobset.sigs.k8s.io/exclusive-topology": GKE_POOL}
_SLICE_LABEL = "tuneline/slice"
_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
_JOB_INDEX = "metadata.labels['jobset.sigs.k8s.io/job-index']"

_PATHWAYS_IMAGES = "us-docker.pkg.dev/cloud-tpu-v2-images/pathways"
_PATHWAYS_TYPES = {"v4": "tpuv4", "v5e": "tpuv5e", "v5p": "tpuv5", "v6e": "tpuv6e", "v7": "tpu7x"}
_PROXY_PORT, _MANAGER_PORT, _WORKER_PORT = 29000, 29001, 29005
_WORKER_RESTARTS = 1_000_000  # The head decides when the work is over.


def uses_jobset(run: Run) -> bool:
    return run.options.slices > 1 or run.options.pathways


def check(run: Run, cluster: Cluster) -> None:
    """Refuse a run whose objects this cluster or account cannot make."""
    if run.settings.queue and (run.options.min_hosts or run.options.hosts) < run.options.hosts:
        raise InputError(
            "min_hosts cannot be combined with queue: Kueue admits all hosts or none, and evicts a job that "
            "lacks one for 30 minutes. Leave out min_hosts, so that the job waits for its hosts, or queue.",
            reason="Unsupported",
        )
    if not uses_jobset(run):
        cluster.require(SERVICES, ["create"])
    elif cluster.serves(JOB_SETS):
        cluster.require(JOB_SETS, ["create", "list", "delete"])
        cluster.require(PODS, ["delete"])  # See `replaced_leaders`.
    else:
        raise SetupError(
            "Several slices, and Pathways, need JobSet, which this cluster does not have. "
            "Install it (https://jobset.sigs.k8s.io), or use one slice.",
            reason="JobSetMissing",
        )


def manifests(run: Run, unit: str, job: Object) -> list[Object]:
    """Turn one host's Job into the unit's objects. The first is the workload, and should own the rest."""
    job = copy.deepcopy(job)
    if run.options.pathways:
        return [_pathways(run, unit, job)]
    if run.options.slices > 1:
        return [_slices(run, job)]
    name = name_of(job)
    job["spec"] |= _hosts(job["spec"]["template"], run.options.hosts)
    del job["spec"]["backoffLimit"]
    job["spec"]["template"]["spec"]["subdomain"] = name  # GKE names a slice's TPU hosts from it.
    if parse_accelerator(run.options.accelerator).kind == "tpu":
        _keep_in_one_pool(job["spec"]["template"], name)
    labels = run_labels(run, unit)
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": job["metadata"] | {"labels": run.settings.labels | labels},
        "spec": {"clusterIP": "None", "selector": labels, "publishNotReadyAddresses": True},
    }
    return [job, copy.deepcopy(service)]


def jobset_state(jobset: Object) -> Outcome | None:
    """How a JobSet ended; None until it has."""
    if failed := condition(jobset, "Failed"):
        return Outcome(State.FAILED, Reason.JOB_SET_FAILED, failed.get("message", ""))
    return Outcome(State.SUCCEEDED) if condition(jobset, "Completed") else None


def replaced_leaders(pods: list[Object]) -> list[Object]:
    """The first pods of slices that have failed, and have a successor.

    JobSet lets no other pod of a slice be created while it sees two such, so these have to be deleted.
    """

    def slice_of(pod: Object) -> str:
        return str(pod["metadata"]["labels"]["batch.kubernetes.io/job-name"])

    leaders = [
        pod
        for pod in pods
        if pod["metadata"]["annotations"].get(_COMPLETION_INDEX) == "0"
        and not pod["metadata"].get("deletionTimestamp")
    ]
    led = {slice_of(pod) for pod in leaders if not has_ended(pod)}
    return [pod for pod in leaders if has_ended(pod) and slice_of(pod) in led]


def _hosts(template: Object, count: int) -> Object:
    """The spec of a Job that replaces a lost host and leaves the others running."""
    template["spec"]["containers"][0]["env"] += [
        _field("TUNELINE_HOST_INDEX", f"metadata.annotations['{_COMPLETION_INDEX}']"),
        _field("TUNELINE_HOST_ADDRESS", "status.podIP"),
    ]
    rules = [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"action": "Ignore", "onExitCodes": {"operator": "In", "values": list(_REPLACE_ME)}},
    ]
    return _indexed(template, count) | {
        # By index, so that one host's losses do not lengthen the others' back-off.
        "backoffLimitPerIndex": _CRASHES_A_HOST,
        "maxFailedIndexes": 0,
        "podFailurePolicy": {"rules": rules},
    }


def _keep_in_one_pool(template: Object, name: str) -> None:
    """A slice is one node pool, and hosts that are spread over two wait for each other for ever."""

    def pods_with(*expressions: Object) -> Object:
        selector = {"matchExpressions": list(expressions)}
        return {"labelSelector": selector, "namespaceSelector": {}, "topologyKey": GKE_POOL}

    another: list[Object] = [
        {"key": _SLICE_LABEL, "operator": "Exists"},
        {"key": _SLICE_LABEL, "operator": "NotIn", "values": [name]},
    ]
    of_a_jobset = {"key": "jobset.sigs.k8s.io/job-key", "operator": "Exists"}
    terms = {
        "podAffinity": [pods_with({"key": _SLICE_LABEL, "operator": "In", "values": [name]})],
        "podAntiAffinity": [pods_with(*another), pods_with(of_a_jobset)],
    }
    template["metadata"]["labels"][_SLICE_LABEL] = name
    for kind, added in terms.items():
        affinity = template["spec"].setdefault("affinity", {}).setdefault(kind, {})
        affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", []).extend(added)


def _slices(run: Run, job: Object) -> Object:
    template, options = job["spec"]["template"], run.options
    template["spec"]["containers"][0]["env"].append(_field("TUNELINE_SLICE_INDEX", _JOB_INDEX))
    spec = _hosts(template, options.hosts // options.slices)
    return _jobset(job, [_replicated("slice", options.slices, spec, _ONE_SLICE_A_POOL)])


def _pathways(run: Run, unit: str, job: Object) -> Object:
    """The user's code runs once, beside the resource manager and proxy. TPU hosts run only workers."""
    options, tpu, name = run.options, parse_accelerator(run.options.accelerator), name_of(job)
    address = f"{name}-head-0-0.{name}"
    scratch = f"--gcs_scratch_location={run.settings.store}/runs/{run.id}/pathways/{unit}"
    to_manager = f"--resource_manager_address={address}:{_MANAGER_PORT}"
    kind = _PATHWAYS_TYPES[tpu.model] + ("1t" if tpu.count == 8 else "")
    shared = {"JOBSET_NAME": name, "PATHWAYS_HEAD": address}

    def server(role: str, image: str, port: int, args: list[str], env: dict[str, str]) -> Object:
        container: Object = pods.restricted_pod(f"{_PATHWAYS_IMAGES}/{image}:latest", [])["spec"][
            "containers"
        ][0]
        del container["command"], container["resources"]
        return container | {
            "name": f"pathways-{role}",
            "args": [pods.escape(word) for word in [f"--server_port={port}", scratch, *args]],
            "env": pods.variables(shared | env),
            "ports": [{"containerPort": port}],
            "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
        }

    size = [f"--instance_count={options.slices}", f"--instance_type={kind}:{tpu.topology}"]
    manager_env = {"REPLICATED_JOB_NAME": "head", "HOST_ADDRESS": address, "TPU_SKIP_MDS_QUERY": "true"}
    manager = server("rm", "server", _MANAGER_PORT, ["--node_type=resource_manager", *size], manager_env)
    spare = (options.hosts - (options.min_hosts or options.hosts)) // tpu.hosts
    elastic = [f"--num_elastic_slices={spare}"] if spare else []
    proxy = server("proxy", "proxy_server", _PROXY_PORT, [to_manager, *elastic], {})
    worker_env = {
        "REPLICATED_JOB_NAME": "worker",
        "XCLOUD_ENVIRONMENT": "GCP",
        "MEGASCALE_NUM_SLICES": str(options.slices),
        "MEGASCALE_COORDINATOR_ADDRESS": address,
    }
    worker = server("worker", "server", _WORKER_PORT, [to_manager], worker_env)
    worker["env"].append(_field("MEGASCALE_SLICE_ID", _JOB_INDEX))

    head = _pathways_head(run, job["spec"]["template"], [manager, proxy], address)
    workers = _indexed(_pathways_worker(run, worker), tpu.hosts) | {"backoffLimit": _WORKER_RESTARTS}
    jobset = _jobset(
        job,
        [
            _replicated("head", 1, _indexed(head, 1) | {"backoffLimit": 0}, {}),
            _replicated("worker", options.slices, workers, _ONE_SLICE_A_POOL),
        ],
    )
    jobset["spec"]["successPolicy"] = {"operator": "All", "targetReplicatedJobs": ["head"]}
    return jobset


def _pathways_head(run: Run, on_tpu: Object, servers: list[Object], address: str) -> Object:
    options = run.options.model_copy(update={"accelerator": "cpu", "spot": False})
    head = pods.runner_pod(run.model_copy(update={"options": options}), []) | {"metadata": on_tpu["metadata"]}
    container = head["spec"]["containers"][0]
    container["command"] = on_tpu["spec"]["containers"][0]["command"]
    container["env"] += pods.variables({"TUNELINE_PATHWAYS": f"grpc://{address}:{_PROXY_PORT}"})
    # As sidecars they end with the user's code, so that the Job can complete.
    sidecar = {"restartPolicy": "Always", "resources": {"requests": {"cpu": "2", "memory": "8Gi"}}}
    head["spec"].setdefault("initContainers", []).extend(each | copy.deepcopy(sidecar) for each in servers)
    return head


def _pathways_worker(run: Run, container: Object) -> Object:
    """It has the run's label and no unit's, so that the unit is running only when its head is."""
    template = pods.restricted_pod(None, [], user=pods.pod_user(run.settings))
    template["metadata"]["labels"] |= run_labels(run)
    pod = template["spec"]
    pod |= {
        "containers": [container],
        "restartPolicy": "OnFailure",
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }
    if run.settings.service_account:
        pod["serviceAccountName"] = run.settings.service_account
    pods.task_placement(run).apply(pod, container)
    shape_task(template, run.settings, container["name"])
    return template


def _indexed(template: Object, count: int) -> Object:
    return {"completionMode": "Indexed", "completions": count, "parallelism": count, "template": template}


def _replicated(name: str, replicas: int, spec: Object, annotations: dict[str, str]) -> Object:
    template = {"metadata": {"annotations": dict(annotations)}, "spec": spec}
    return {"name": name, "replicas": replicas, "template": template}


def _jobset(job: Object, replicated: list[Object]) -> Object:
    spec = {
        "network": {"enableDNSHostnames": True, "publishNotReadyAddresses": True},
        "failurePolicy": {"maxRestarts": 0},  # Hosts are replaced by their Job, and attempts by the driver.
        "ttlSecondsAfterFinished": job["spec"]["ttlSecondsAfterFinished"],
        "replicatedJobs": replicated,
    }
    return {
        "apiVersion": JOB_SETS.api_version,
        "kind": JOB_SETS.kind,
        "metadata": job["metadata"],
        "spec": spec,
    }


def _field(name: str, path: str) -> Object:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
