"""Node pools: those that a cluster has, and the gcloud commands that add one to GKE."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass

from tuneline.accelerators import Accelerator, catalog, parse_accelerator, providers
from tuneline.accelerators.hardware import ANY_GPU, GPUS, gpu_share
from tuneline.cluster.apiserver import Cluster, ClusterError
from tuneline.cluster.connection import current
from tuneline.cluster.resources import NODES, Object, condition
from tuneline.errors import InputError, SetupError
from tuneline.settings import Settings

_POOL_LABELS = (
    providers.GKE_POOL,
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
)
_SPOT_LABELS = (*providers.SPOT_LABELS.values(), ("eks.amazonaws.com/capacityType", "SPOT"))
_GKE_CONTEXT = re.compile(r"gke_(?P<project>[^_]+)_(?P<location>[^_]+)_(?P<cluster>[^_]+)")


@dataclass
class Pool:
    name: str
    accelerator: str
    machine: str
    spot: bool
    nodes: int = 0
    ready: int = 0
    devices: int = 0


def list_pools(cluster: Cluster) -> list[Pool]:
    """The cluster's nodes, grouped. A pool that has scaled to zero has none, and so is not among them."""
    try:
        nodes = cluster.list(NODES)
    except ClusterError as error:
        if error.status != 403:
            raise
        raise SetupError(
            "This account may not list nodes, which tuneline's Role leaves out as nothing else needs it. "
            "Use an administrator's --context.",
            reason="Forbidden",
        ) from None
    pools: dict[tuple[str, str, str, bool], Pool] = {}
    for node in nodes:
        labels, offered = node["metadata"].get("labels", {}), node["status"].get("allocatable", {})
        devices = sum(int(offered.get(resource, 0)) for resource in providers.RESOURCES.values())
        key = (
            next((labels[label] for label in _POOL_LABELS if label in labels), "-"),
            _accelerator(labels, devices),
            labels.get("node.kubernetes.io/instance-type", "-"),
            any(labels.get(label) == value for label, value in _SPOT_LABELS),
        )
        pool = pools.setdefault(key, Pool(*key))
        pool.nodes += 1
        pool.ready += bool(condition(node, "Ready"))
        pool.devices += devices
    return [pools[key] for key in sorted(pools)]


def _accelerator(labels: Object, devices: int) -> str:
    """The name that asks for all of a node's devices, or the node's own label if the catalog has none."""
    if label := labels.get(providers.GKE_TPU):
        wanted = (label, labels.get(providers.GKE_TOPOLOGY), devices)
        return next(
            (each.name for each in catalog() if (each.label, each.topology, each.count) == wanted), str(label)
        )
    # NVIDIA's comes before Karpenter's, which has one name for both A100s.
    found = [labels.get(providers.MODEL_LABELS[each]) for each in ("gke", "nvidia", "eks", "eks-auto")]
    for label in filter(None, found):
        for model, gpu in GPUS.items():
            if label in (gpu.label, gpu.karpenter, *gpu.products.split()):
                return gpu_share(model, devices).name
    return str(next(filter(None, found), gpu_share(ANY_GPU, devices).name if devices else "cpu"))


def add_pool_commands(
    name: str,
    settings: Settings,
    *,
    pool: str | None = None,
    cluster: str | None = None,
    location: str | None = None,
    project: str | None = None,
    zone: str | None = None,
    spot: bool = False,
    flex_start: bool = False,
    reservation: str | None = None,
    max_nodes: int = 4,
) -> list[list[str]]:
    """The commands for a pool that scales from zero. A GKE context supplies project, location and cluster."""
    accelerator = parse_accelerator(name)
    spot |= accelerator.spot
    if settings.provider != "gke":
        raise InputError(
            f"pool add knows only GKE. Add {settings.provider} nodes with that provider's tools."
        )
    context = settings.context or (None if cluster and location else current(None).get("context"))
    named = match.groupdict() if (match := _GKE_CONTEXT.fullmatch(context or "")) else {}
    cluster, location = cluster or named.get("cluster"), location or named.get("location")
    project = project or named.get("project")
    if accelerator.kind == "cpu":
        raise InputError("pool add makes GPU and TPU pools. See their names with: tuneline accelerators")
    if not accelerator.machine:
        raise InputError(f"GKE has no machine for {accelerator.name}. See those with: tuneline accelerators")
    if not (cluster and location):
        raise InputError("The context is not one that gcloud made for GKE. Give --cluster and --location.")
    if spot + flex_start + bool(reservation) > 1:
        raise InputError("Give only one of --spot, --flex-start and --reservation.")
    if accelerator.model == "h100" and accelerator.count < 8 and not (spot or flex_start):
        raise InputError(
            f"GKE offers {accelerator.name} only with --spot or --flex-start. Or use gpu-h100x8."
        )
    is_zone = location.count("-") == 2
    if accelerator.hosts > 1 and not (zone or is_zone):
        raise InputError(f"A slice lives in one zone, and {location} is a region. Give --zone.")

    common = [f"--project={project}"] if project else []
    command = ["gcloud", "container", "node-pools", "create", pool or accelerator.name + "-spot" * spot]
    command += [f"--cluster={cluster}", f"--location={location}", *common]
    command += [f"--node-locations={zone}"] if zone else []
    command += [f"--machine-type={accelerator.machine}", *_shape_flags(accelerator)]
    # One pool is one slice, which GKE adds and removes whole.
    most = accelerator.hosts if accelerator.hosts > 1 else max_nodes
    command += ["--enable-autoscaling", "--num-nodes=0", "--min-nodes=0", f"--max-nodes={most}"]
    if spot:
        command += ["--spot"]
    elif reservation:
        command += ["--reservation-affinity=specific", f"--reservation={reservation}"]
    elif flex_start:
        command += [
            "--flex-start",
            "--location-policy=ANY",
            "--reservation-affinity=none",
            "--no-enable-autorepair",
        ]

    if not (policy := providers.workload_policy(accelerator)):
        return [command]
    region = location.rpartition("-")[0] if is_zone else location
    first = ["gcloud", "compute", "resource-policies", "create", "workload-policy", policy, *common]
    first += [
        "--type=HIGH_THROUGHPUT",
        f"--accelerator-topology={accelerator.topology}",
        f"--region={region}",
    ]
    return [first, command]


def _shape_flags(accelerator: Accelerator) -> list[str]:
    if accelerator.kind == "gpu":
        machines = GPUS[accelerator.model].machines
        count = next(count for count, machine in machines.items() if machine == accelerator.machine)
        return [f"--accelerator=type={accelerator.label},count={count},gpu-driver-version=latest"]
    if policy := providers.workload_policy(accelerator):
        return [f"--placement-policy={policy}"]
    if accelerator.hosts > 1:
        return [f"--tpu-topology={accelerator.topology}", "--placement-type=COMPACT"]
    return []


def run_gcloud(commands: list[list[str]]) -> None:
    if not shutil.which("gcloud"):
        raise SetupError(
            "gcloud is not installed. Install the Google Cloud CLI, or run the command elsewhere."
        )
    for command in commands:
        if code := subprocess.run(command, stdout=sys.stderr).returncode:
            raise SetupError(
                f"gcloud exited with code {code}. Its message above says why.", reason="GcloudFailed"
            )
