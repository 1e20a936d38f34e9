"""The labels, taints and resources by which each provider's clusters know their accelerators."""

from dataclasses import dataclass, field
from typing import Any

from tuneline.accelerators.hardware import GPUS, Accelerator
from tuneline.errors import InputError

RESOURCES = {"gpu": "nvidia.com/gpu", "tpu": "google.com/tpu"}
GKE_GPU = "cloud.google.com/gke-accelerator"
GKE_TPU = "cloud.google.com/gke-tpu-accelerator"
GKE_TOPOLOGY = "cloud.google.com/gke-tpu-topology"
KARPENTER_GPU = "karpenter.k8s.aws/instance-gpu-name"
AKS_GPU = "kubernetes.azure.com/accelerator"
NVIDIA_GPU = "nvidia.com/gpu.product"
SPOT_LABELS = {
    "gke": ("cloud.google.com/gke-spot", "true"),
    "eks": ("karpenter.sh/capacity-type", "spot"),
    "aks": ("kubernetes.azure.com/scalesetpriority", "spot"),
}
_KARPENTER_MEMORY = {"a100": "40960", "a100-80gb": "81920"}  # Both are named a100 there.


@dataclass
class Placement:
    """What a pod needs to reach its accelerator. `notices` name what the provider cannot promise."""

    selectors: dict[str, str] = field(default_factory=dict)
    any_of: dict[str, list[str]] = field(default_factory=dict)
    tolerations: list[dict[str, str]] = field(default_factory=list)
    resources: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    def apply(self, pod: dict[str, Any], container: dict[str, Any]) -> None:
        """Add to a pod spec and one of its containers, keeping what they have."""
        if self.selectors:
            pod["nodeSelector"] = (pod.get("nodeSelector") or {}) | self.selectors
        for key, values in self.any_of.items():
            affinity = pod.setdefault("affinity", {}).setdefault("nodeAffinity", {})
            required = affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {})
            for term in required.setdefault("nodeSelectorTerms", [{}]):
                term.setdefault("matchExpressions", []).append(
                    {"key": key, "operator": "In", "values": values}
                )
        if self.tolerations:
            pod["tolerations"] = [*(pod.get("tolerations") or []), *self.tolerations]
        if self.resources:
            for part in ("requests", "limits"):
                container.setdefault("resources", {}).setdefault(part, {}).update(self.resources)


def placement(accelerator: Accelerator, spot: bool = False, provider: str = "gke") -> Placement:
    """Where an accelerator's pods go on `gke`, `eks` (Karpenter), `aks` or `nvidia` (feature discovery)."""
    place = Placement()
    if accelerator.kind != "cpu":
        resource = RESOURCES[accelerator.kind]
        place.resources[resource] = str(accelerator.count)
        place.tolerations.append({"key": resource, "operator": "Exists", "effect": "NoSchedule"})
        (_select_gpu if accelerator.kind == "gpu" else _select_tpu)(place, accelerator, provider)
    if (spot or accelerator.spot) and provider in SPOT_LABELS:
        key, value = SPOT_LABELS[provider]
        place.selectors[key] = value
        place.tolerations.append({"key": key, "operator": "Equal", "value": value, "effect": "NoSchedule"})
    elif spot or accelerator.spot:
        place.notices.append(f"The provider {provider} has no label for spot nodes, so spot is ignored.")
    return place


def workload_policy(accelerator: Accelerator) -> str | None:
    """The name of the resource policy that a multi-host Ironwood slice is created with and selected by."""
    return f"tuneline-{accelerator.name}" if accelerator.model == "v7" and accelerator.hosts > 1 else None


def _select_gpu(place: Placement, accelerator: Accelerator, provider: str) -> None:
    gpu = GPUS[accelerator.model]
    if provider == "gke":
        place.selectors[GKE_GPU] = gpu.label
    elif provider == "nvidia":
        place.any_of[NVIDIA_GPU] = gpu.products.split()
    elif provider == "aks":
        place.selectors[AKS_GPU] = "nvidia"
        place.notices.append(
            f"AKS labels a GPU's vendor but not its model, so {accelerator.name} runs on any NVIDIA node. "
            'With NVIDIA\'s feature discovery installed, set provider = "nvidia" to choose the model.'
        )
    elif gpu.karpenter is None:
        offered = ", ".join(f"gpu-{model}" for model, each in GPUS.items() if each.karpenter)
        raise InputError(f"The provider eks has no {accelerator.name}. Choose from: {offered}.")
    else:
        place.selectors[KARPENTER_GPU] = gpu.karpenter
        if memory := _KARPENTER_MEMORY.get(accelerator.model):
            place.selectors["karpenter.k8s.aws/instance-gpu-memory"] = memory


def _select_tpu(place: Placement, accelerator: Accelerator, provider: str) -> None:
    if provider != "gke":
        raise InputError(
            f"Only GKE has TPUs, and the provider is {provider}. Choose a GPU, or a GKE profile."
        )
    place.selectors |= {GKE_TPU: str(accelerator.label), GKE_TOPOLOGY: str(accelerator.topology)}
    if policy := workload_policy(accelerator):
        place.selectors["cloud.google.com/placement-policy-name"] = policy
