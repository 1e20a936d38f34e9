"""The labels, taints and resources by which each provider's clusters know their accelerators."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tuneline.accelerators.hardware import ANY_GPU, GPUS, Accelerator, Gpu
from tuneline.errors import InputError

RESOURCES = {"gpu": "nvidia.com/gpu", "tpu": "google.com/tpu"}
GKE_GPU = "cloud.google.com/gke-accelerator"
GKE_TPU = "cloud.google.com/gke-tpu-accelerator"
GKE_TOPOLOGY = "cloud.google.com/gke-tpu-topology"
GKE_POOL = "cloud.google.com/gke-nodepool"
_GKE_POLICY = "cloud.google.com/placement-policy-name"
AKS_GPU = "kubernetes.azure.com/accelerator"
NVIDIA_GPU = "nvidia.com/gpu.product"
MODEL_LABELS = {
    "gke": GKE_GPU,
    "eks": "karpenter.k8s.aws/instance-gpu-name",
    "eks-auto": "eks.amazonaws.com/instance-gpu-name",
    "nvidia": NVIDIA_GPU,
}
_KARPENTER_SPOT = ("karpenter.sh/capacity-type", "spot")
SPOT_LABELS = {
    "gke": ("cloud.google.com/gke-spot", "true"),
    "eks": _KARPENTER_SPOT,
    "eks-auto": _KARPENTER_SPOT,
    "aks": ("kubernetes.azure.com/scalesetpriority", "spot"),
}
_KARPENTER_MEMORY = {"a100": "40960", "a100-80gb": "81920"}  # Both are named a100 there.


@dataclass
class Placement:
    """What a pod needs to reach its accelerator. `notices` name what the provider cannot promise."""

    selectors: dict[str, str] = field(default_factory=dict)
    any_of: dict[str, list[str]] = field(default_factory=dict)
    none_of: dict[str, list[str]] = field(default_factory=dict)
    tolerations: list[dict[str, str]] = field(default_factory=list)
    resources: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    @property
    def expressions(self) -> list[dict[str, Any]]:
        """`any_of` and `none_of`, as a node affinity's `matchExpressions`."""
        return [
            {"key": key, "operator": operator, "values": list(values)}
            for operator, labels in (("In", self.any_of), ("NotIn", self.none_of))
            for key, values in labels.items()
        ]

    def contradictions(self, selector: Mapping[str, str]) -> list[str]:
        """The labels of a node selector that lead to other hardware than this, or to no node at all."""
        allowed = self.any_of | {key: [value] for key, value in self.selectors.items() if key != _GKE_POLICY}
        return [
            f"{key}={value}"
            for key, value in selector.items()
            if value not in allowed.get(key, [value]) or value in self.none_of.get(key, [])
        ]

    def apply(self, pod: dict[str, Any], container: dict[str, Any]) -> None:
        """Add to a pod spec and one of its containers, keeping what they have."""
        if self.selectors:
            pod["nodeSelector"] = (pod.get("nodeSelector") or {}) | self.selectors
        if self.expressions:
            affinity = pod.setdefault("affinity", {}).setdefault("nodeAffinity", {})
            required = affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {})
            for term in required.setdefault("nodeSelectorTerms", [{}]):
                term.setdefault("matchExpressions", []).extend(self.expressions)
        if self.tolerations:
            pod["tolerations"] = [*(pod.get("tolerations") or []), *self.tolerations]
        if self.resources:
            for part in ("requests", "limits"):
                container.setdefault("resources", {}).setdefault(part, {}).update(self.resources)


def placement(accelerator: Accelerator, spot: bool = False, provider: str = "gke") -> Placement:
    """Where an accelerator's pods go on `gke`, `eks` (Karpenter), `eks-auto`, `aks` or `nvidia`."""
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
    elif SPOT_LABELS.get(provider) == _KARPENTER_SPOT:
        # Karpenter prefers spot where a pool allows both. This leaves it reservations, and unlabelled nodes.
        key, value = _KARPENTER_SPOT
        place.none_of[key] = [value]
    return place


def workload_policy(accelerator: Accelerator) -> str | None:
    """The name of the resource policy that a multi-host Ironwood slice is created with and selected by."""
    return f"tuneline-{accelerator.name}" if accelerator.model == "v7" and accelerator.hosts > 1 else None


def _select_gpu(place: Placement, accelerator: Accelerator, provider: str) -> None:
    gpu = GPUS[accelerator.model]
    if provider == "aks":
        place.tolerations.append({"key": "sku", "operator": "Equal", "value": "gpu", "effect": "NoSchedule"})
    if accelerator.model == ANY_GPU:
        return  # Asking for the resource is enough.
    if provider == "nvidia":
        place.any_of[NVIDIA_GPU] = gpu.products.split()
    elif provider == "aks":
        place.selectors[AKS_GPU] = "nvidia"
        place.notices.append(
            f"AKS labels a GPU's vendor but not its model, so {accelerator.name} runs on any NVIDIA node. "
            'With NVIDIA\'s feature discovery installed, set provider = "nvidia" to choose the model.'
        )
    elif not (label := _model_label(gpu, provider)):
        offered = ", ".join(f"gpu-{model}" for model, each in GPUS.items() if _model_label(each, provider))
        raise InputError(
            f"The provider {provider} has no {accelerator.name}. Set provider to your cluster's, use gpu-any "
            f"with node_selector, or choose from: {offered}."
        )
    else:
        place.selectors[MODEL_LABELS[provider]] = label
        if provider != "gke" and (memory := _KARPENTER_MEMORY.get(accelerator.model)):
            place.selectors[MODEL_LABELS[provider].replace("-name", "-memory")] = memory


def _model_label(gpu: Gpu, provider: str) -> str | None:
    return gpu.label if provider == "gke" else gpu.karpenter


def _select_tpu(place: Placement, accelerator: Accelerator, provider: str) -> None:
    if provider != "gke":
        raise InputError(
            f"Only GKE has TPUs, and the provider is {provider}. Choose a GPU, or a GKE profile."
        )
    place.selectors |= {GKE_TPU: str(accelerator.label), GKE_TOPOLOGY: str(accelerator.topology)}
    if policy := workload_policy(accelerator):
        place.selectors[_GKE_POLICY] = policy
