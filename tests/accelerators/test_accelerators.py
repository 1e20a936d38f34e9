import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made import TRAINER

from tuneline.accelerators import catalog, parse_accelerator, placement, usage
from tuneline.errors import InputError
from tuneline.records import Run, TaskOptions
from tuneline.settings import Settings


@pytest.mark.parametrize(
    ("name", "canonical", "count", "hosts", "machine"),
    [
        ("cpu", "cpu", 0, 1, None),
        ("gpu-t4", "gpu-t4", 1, 1, "n1-standard-4"),
        ("gpu_1x_l4", "gpu-l4", 1, 1, "g2-standard-4"),
        (" GPU-A100x4 ", "gpu-a100x4", 4, 1, "a2-highgpu-4g"),
        ("a100x16", "gpu-a100x16", 16, 1, "a2-megagpu-16g"),
        ("gpu_8x_a100_80gb", "gpu-a100-80gbx8", 8, 1, "a2-ultragpu-8g"),
        ("nvidia-h200-141gb", "gpu-h200", 1, 1, "a3-ultragpu-8g"),
        ("gpu-rtx-pro-6000x2", "gpu-rtx-pro-6000x2", 2, 1, "g4-standard-96"),
        ("gpu-any", "gpu-any", 1, 1, None),
        ("gpu-anyx3", "gpu-anyx3", 3, 1, None),
        ("l40sx4", "gpu-l40sx4", 4, 1, None),
        ("tpu-v5e-4", "tpu-v5e-2x2", 4, 1, "ct5lp-hightpu-4t"),
        ("v5litepod-16", "tpu-v5e-4x4", 4, 4, "ct5lp-hightpu-4t"),
        ("tpu-v6e-8", "tpu-v6e-8", 8, 1, "ct6e-standard-8t"),
        ("tpu-v6e-2x4", "tpu-v6e-2x4", 4, 2, "ct6e-standard-4t"),
        ("tpu-v3-4x4", "tpu-v3-4x4", 4, 4, "ct3p-hightpu-4t"),
        ("tpu-v5p-8", "tpu-v5p-2x2x2", 4, 2, "ct5p-hightpu-4t"),
        ("tpu-v4-4x4x12", "tpu-v4-4x4x12", 4, 48, "ct4p-hightpu-4t"),
        ("tpu7x-1", "tpu-v7-1x1x1", 1, 1, "tpu7x-standard-1t"),
    ],
)
def test_names(name, canonical, count, hosts, machine):
    found = parse_accelerator(name)

    assert (found.name, found.count, found.hosts, found.machine) == (canonical, count, hosts, machine)


def test_every_listed_name_reads_back_and_every_slice_adds_up():
    for each in catalog():
        assert parse_accelerator(each.name) == each
        assert parse_accelerator(f"{each.name}:spot").spot
        if each.topology:
            assert each.count * each.hosts == math.prod(map(int, each.topology.split("x")))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("gpu-l5", "Did you mean 'gpu-l4'"),
        ("gpu-rtx4090", "use gpu-any with node_selector"),
        ("h10", "Did you mean 'gpu-h100'"),
        ("gpu-a100-80gbx16", "Choose from: gpu-a100-80gb, "),
        ("tpu-v5e-3", "Choose from: tpu-v5e-1x1, "),
        ("tpu-v4-64x64x64", "does not come in that size"),
        ("", "tuneline accelerators"),
    ],
)
def test_a_wrong_name_gets_the_nearest_ones(name, words):
    with pytest.raises(InputError, match=words):
        parse_accelerator(name)


PIECES = [
    "gpu",
    "tpu",
    "cpu",
    "l4",
    "a100",
    "80gb",
    "v5e",
    "v4",
    "-",
    "_",
    ":",
    "x",
    "spot",
    "0",
    "2",
    "4",
    "٤",
]


@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_text_is_read_or_refused(text):
    try:
        found = parse_accelerator(text)
    except InputError:
        return
    assert parse_accelerator(found.name).name == found.name


def placed(name, provider, spot=False):
    pod, container = {}, {}
    placement(parse_accelerator(name), spot, provider).apply(pod, container)
    return pod, container


@pytest.mark.parametrize(
    ("provider", "model", "spot"),
    [
        (
            "gke",
            {"cloud.google.com/gke-accelerator": "nvidia-tesla-t4"},
            ("cloud.google.com/gke-spot", "true"),
        ),
        ("eks", {"karpenter.k8s.aws/instance-gpu-name": "t4"}, ("karpenter.sh/capacity-type", "spot")),
        ("eks-auto", {"eks.amazonaws.com/instance-gpu-name": "t4"}, ("karpenter.sh/capacity-type", "spot")),
        (
            "aks",
            {"kubernetes.azure.com/accelerator": "nvidia"},
            ("kubernetes.azure.com/scalesetpriority", "spot"),
        ),
    ],
)
def test_a_spot_gpu_on_each_cloud(provider, model, spot):
    pod, container = placed("gpu-t4x2", provider, spot=True)

    assert pod["nodeSelector"] == model | dict([spot])
    assert pod["tolerations"] == [
        {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"},
        *[{"key": "sku", "operator": "Equal", "value": "gpu", "effect": "NoSchedule"}] * (provider == "aks"),
        {"key": spot[0], "operator": "Equal", "value": spot[1], "effect": "NoSchedule"},
    ]
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "2"}


@pytest.mark.parametrize("provider", ["gke", "eks", "eks-auto", "aks", "nvidia"])
def test_any_gpu_names_no_model(provider):
    pod, container = placed("gpu-anyx2", provider)

    assert "nodeSelector" not in pod and "gpu" not in str(pod.get("affinity"))
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "2"}


@pytest.mark.parametrize(
    ("name", "label"), [("a10g", "a10g"), ("b300", "b300"), ("rtx-pro-6000", "rtx-pro-server-6000")]
)
def test_karpenter_gives_no_spot_node_unasked(name, label):
    pod, _ = placed(name, "eks")

    assert pod["nodeSelector"] == {"karpenter.k8s.aws/instance-gpu-name": label}
    not_spot = {"key": "karpenter.sh/capacity-type", "operator": "NotIn", "values": ["spot"]}
    required = pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert required == {"nodeSelectorTerms": [{"matchExpressions": [not_spot]}]}
    assert "affinity" not in placed(name, "eks", spot=True)[0]


def test_nvidias_labels_take_any_product_of_the_model():
    pod, _ = placed("gpu-h100", "nvidia")

    (term,) = pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"
    ]
    (wanted,) = term["matchExpressions"]
    assert (wanted["key"], wanted["operator"]) == ("nvidia.com/gpu.product", "In")
    assert {"NVIDIA-H100-80GB-HBM3", "NVIDIA-H100-PCIe"} <= set(wanted["values"])


def test_a_tpu_pod_takes_all_the_chips_of_one_host():
    pod, container = placed("tpu-v6e-4x4", "gke")

    assert pod["nodeSelector"] == {
        "cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice",
        "cloud.google.com/gke-tpu-topology": "4x4",
    }
    assert container["resources"]["limits"] == {"google.com/tpu": "4"}


@pytest.mark.parametrize(
    ("name", "provider", "words"),
    [
        ("tpu-v5e-4", "eks", "Only GKE has TPUs"),
        ("gpu-p4", "eks", "eks has no gpu-p4"),
        ("gpu-a10g", "gke", "gke has no gpu-a10g. Set provider"),
    ],
)
def test_what_a_provider_lacks_is_refused(name, provider, words):
    with pytest.raises(InputError, match=words):
        placed(name, provider)


@pytest.mark.parametrize(
    ("options", "hours", "cost"),
    [
        ({"accelerator": "gpu-l4"}, 2, 1.0),
        ({"accelerator": "gpu-l4x4"}, 8, 4.0),
        ({"accelerator": "gpu-l4", "spot": True}, 2, 0.4),
        ({"accelerator": "gpu-l4", "hosts": 3}, 6, 3.0),
        ({"accelerator": "tpu-v6e-2x4", "hosts": 4}, 32, 40.0),
        ({"accelerator": "gpu-t4"}, 2, None),
        ({"accelerator": "cpu"}, 0, None),
    ],
)
def test_two_hours_of_usage(options, hours, cost):
    settings = Settings(rates={"gpu_1x_l4": 0.5, "gpu-l4:spot": 0.2, "tpu-v6e-8": 10})
    run = Run(id="a", kind="job", created=0, settings=settings, work=TRAINER, options=TaskOptions(**options))

    assert usage(run, 7200) == (hours, cost)
