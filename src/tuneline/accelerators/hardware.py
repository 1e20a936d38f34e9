"""The GPU models and TPU generations, and the machines that hold them."""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Literal


@dataclass(frozen=True)
class Accelerator:
    """What one task runs on: `count` devices on each of `hosts` hosts. `label` and `machine` are GKE's."""

    name: str
    kind: Literal["cpu", "gpu", "tpu"]
    model: str = ""
    count: int = 0
    hosts: int = 1
    topology: str | None = None
    label: str | None = None
    machine: str | None = None
    spot: bool = False


@dataclass(frozen=True)
class Gpu:
    label: str | None  # None: GKE does not offer it.
    machines: dict[int, str]  # GKE's, by the number of GPUs that they hold.
    products: str  # The values of nvidia.com/gpu.product, separated by spaces.
    karpenter: str | None = None  # None: AWS does not offer it.
    most: int = 8  # On one host, where GKE has no machine for it.


@dataclass(frozen=True)
class Tpu:
    label: str
    machine: str  # Followed by "-<chips a host>t".
    one_host: tuple[str, ...]
    many_hosts: tuple[str, ...] = ()
    most_chips: int = 0  # Of the three-dimensional slices, which follow a rule rather than a list.


def _sizes(pattern: str, counts: tuple[int, ...], sizes: tuple[int, ...] = ()) -> dict[int, str]:
    return {count: pattern.format(size) for count, size in zip(counts, sizes or counts, strict=True)}


_UP_TO_8 = (1, 2, 4, 8)
_N1 = _sizes("n1-standard-{}", (1, 2, 4), (4, 8, 16))

ANY_GPU = "any"

GPUS = {
    "t4": Gpu("nvidia-tesla-t4", _N1, "Tesla-T4", "t4"),
    "p4": Gpu("nvidia-tesla-p4", _N1, "Tesla-P4"),
    "p100": Gpu("nvidia-tesla-p100", _N1, "Tesla-P100-PCIE-16GB Tesla-P100-PCIE-12GB Tesla-P100-SXM2-16GB"),
    "v100": Gpu(
        "nvidia-tesla-v100",
        _sizes("n1-standard-{}", _UP_TO_8, (8, 16, 32, 64)),
        "Tesla-V100-SXM2-16GB Tesla-V100-SXM2-32GB Tesla-V100-PCIE-16GB Tesla-V100-PCIE-32GB",
        "v100",
    ),
    "l4": Gpu("nvidia-l4", _sizes("g2-standard-{}", _UP_TO_8, (4, 24, 48, 96)), "NVIDIA-L4", "l4"),
    "a100": Gpu(
        "nvidia-tesla-a100",
        _sizes("a2-highgpu-{}g", _UP_TO_8) | {16: "a2-megagpu-16g"},
        "NVIDIA-A100-SXM4-40GB NVIDIA-A100-PCIE-40GB A100-SXM4-40GB A100-PCIE-40GB",
        "a100",
    ),
    "a100-80gb": Gpu(
        "nvidia-a100-80gb",
        _sizes("a2-ultragpu-{}g", _UP_TO_8),
        "NVIDIA-A100-SXM4-80GB NVIDIA-A100-80GB-PCIe A100-SXM4-80GB",
        "a100",
    ),
    "h100": Gpu(
        "nvidia-h100-80gb",
        _sizes("a3-highgpu-{}g", _UP_TO_8),
        "NVIDIA-H100-80GB-HBM3 NVIDIA-H100-PCIe NVIDIA-H100-NVL",
        "h100",
    ),
    "h100-mega": Gpu("nvidia-h100-mega-80gb", {8: "a3-megagpu-8g"}, "NVIDIA-H100-80GB-HBM3"),
    "h200": Gpu("nvidia-h200-141gb", {8: "a3-ultragpu-8g"}, "NVIDIA-H200 NVIDIA-H200-NVL", "h200"),
    "b200": Gpu("nvidia-b200", {8: "a4-highgpu-8g"}, "NVIDIA-B200", "b200"),
    "gb200": Gpu("nvidia-gb200", {4: "a4x-highgpu-4g"}, "NVIDIA-GB200", "gb200"),
    "rtx-pro-6000": Gpu(
        "nvidia-rtx-pro-6000",
        _sizes("g4-standard-{}", _UP_TO_8, (48, 96, 192, 384)),
        "NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition",
        "rtx-pro-server-6000",
    ),
    "gb300": Gpu("nvidia-gb300", {4: "a4x-maxgpu-4g-metal"}, "NVIDIA-GB300", "gb300"),
    "b300": Gpu(None, {}, "NVIDIA-B300-SXM6-AC NVIDIA-B300-SXM6-PC", "b300"),
    "t4g": Gpu(None, {}, "NVIDIA-T4G", "t4g", most=2),
    "a10": Gpu(None, {}, "NVIDIA-A10"),
    "a10g": Gpu(None, {}, "NVIDIA-A10G", "a10g"),
    "a40": Gpu(None, {}, "NVIDIA-A40"),
    "l40": Gpu(None, {}, "NVIDIA-L40"),
    "l40s": Gpu(None, {}, "NVIDIA-L40S", "l40s"),
    "gh200": Gpu(None, {}, "NVIDIA-GH200-480GB NVIDIA-GH200-120GB NVIDIA-GH200-144G-HBM3e", most=2),
    ANY_GPU: Gpu(None, {}, "", most=16),
}

_FLAT = ("4x4", "4x8", "8x8", "8x16", "16x16")
_CUBES = ("2x2x2", "2x2x4", "2x4x4")

TPUS = {
    "v3": Tpu("tpu-v3-device", "ct3-hightpu", ("2x2",), (*_FLAT, "16x32", "32x32")),
    "v4": Tpu("tpu-v4-podslice", "ct4p-hightpu", ("2x2x1",), _CUBES, 4096),
    "v5e": Tpu("tpu-v5-lite-podslice", "ct5lp-hightpu", ("1x1", "2x2", "2x4"), ("2x4", *_FLAT)),
    "v5p": Tpu("tpu-v5p-slice", "ct5p-hightpu", ("2x2x1",), _CUBES, 8960),
    "v6e": Tpu("tpu-v6e-slice", "ct6e-standard", ("1x1", "2x2", "2x4"), ("2x4", *_FLAT)),
    "v7": Tpu("tpu7x", "tpu7x-standard", ("1x1x1", "2x2x1"), _CUBES, 9216),
}

CPU = Accelerator("cpu", "cpu")


def chips(topology: str) -> int:
    return math.prod(map(int, topology.split("x")))


def gpu_share(model: str, count: int) -> Accelerator:
    """So many GPUs, on the smallest machine that holds them."""
    gpu = GPUS[model]
    machine = next((name for size, name in gpu.machines.items() if size >= count), None)
    name = f"gpu-{model}" + (f"x{count}" if count > 1 else "")
    return Accelerator(name, "gpu", model, count, label=gpu.label, machine=machine)


def gpu_sizes(model: str) -> list[Accelerator]:
    """Each share of a machine that a task may ask for."""
    most = max(GPUS[model].machines, default=GPUS[model].most)
    return [gpu_share(model, count) for count in (*_UP_TO_8, 16) if count <= most]


def tpu_slice(model: str, topology: str, one_host: bool) -> Accelerator:
    tpu = TPUS[model]
    count = chips(topology) if one_host else 4
    hosts = chips(topology) // count
    label, machine = (
        ("tpu-v3-slice", "ct3p-hightpu") if model == "v3" and hosts > 1 else (tpu.label, tpu.machine)
    )
    # A 2x4 slice exists on two hosts, which go by the topology, and on one, which goes by its chips.
    size = count if one_host and topology in tpu.many_hosts else topology
    return Accelerator(
        f"tpu-{model}-{size}", "tpu", model, count, hosts, topology, label, f"{machine}-{count}t"
    )


def tpu_sizes(model: str) -> list[Accelerator]:
    """The slices of a generation, smallest first: for each large size, the shape nearest to a cube."""
    tpu = TPUS[model]
    large: dict[int, str] = {}
    if tpu.most_chips:
        for sides in sorted(combinations_with_replacement(range(4, 68, 4), 3), key=sum):
            if math.prod(sides) <= tpu.most_chips:
                large.setdefault(math.prod(sides), "x".join(map(str, sides)))
    many = [*tpu.many_hosts, *(large[size] for size in sorted(large))]
    return [tpu_slice(model, t, True) for t in tpu.one_host] + [tpu_slice(model, t, False) for t in many]


def catalog() -> list[Accelerator]:
    """Every accelerator; of the hundreds of large TPU slices, those whose size is a power of two."""
    gpus = [size for model in GPUS for size in gpu_sizes(model)]
    tpus = [size for model in TPUS for size in tpu_sizes(model) if size.hosts.bit_count() == 1]
    return [CPU, *gpus, *tpus]
