"""Reading an accelerator's name."""

import re
from dataclasses import replace

from tuneline.accelerators import hardware
from tuneline.accelerators.hardware import ANY_GPU, GPUS, TPUS, Accelerator
from tuneline.errors import InputError, did_you_mean

_SHORT = {"gpu": "l4", "tpu": "v5e"}
_ALIASES = {gpu.label: model for model, gpu in GPUS.items() if gpu.label} | {
    "a100-40gb": "a100",
    "h100-80gb": "h100",
    "rtx-pro-server-6000": "rtx-pro-6000",
    "v5litepod": "v5e",
    "v7x": "v7",
    "tpu7x": "v7",
}
_N = r"[1-9][0-9]{0,4}"
_GPU = re.compile(
    rf"(?:gpu[-:])?(?:(?P<before>{_N})x-)?(?P<model>[a-z0-9-]+?)(?(before)|(?:x(?P<after>{_N}))?)"
)
_TPU = re.compile(
    rf"(?:tpu[-:])?(?P<model>[a-z0-9]+)"
    rf"(?:-(?P<chips>{_N})|-(?P<topology>{_N}(?:x{_N}){{1,2}}))?"
)


def parse_accelerator(name: str) -> Accelerator:
    """Read `cpu`, `gpu-l4`, `gpu-anyx4`, `gpu_1x_l4`, `tpu-v5e-4` or `tpu-v6e-2x4`; each may end in `:spot`.

    The number after a TPU's generation counts chips, not cores. `tpu-v6e-8` is one host, and `tpu-v6e-2x4`
    the same eight chips on two.
    """
    text = str(name)[:100].strip().lower().replace("_", "-")
    base = text.removesuffix(":spot")
    plain = _SHORT.get(base, base)
    if found := hardware.CPU if plain == "cpu" else _gpu(plain, name) or _tpu(plain, name):
        return replace(found, spot=base != text)
    known = hardware.catalog()
    names = [each.name for each in known]
    names += [f"tpu-{each.model}-{each.count * each.hosts}" for each in known if each.kind == "tpu"]
    guess = did_you_mean(base, names) or did_you_mean(f"gpu-{base}", names)
    other = "" if base.startswith("tpu") else " For a GPU that is not listed, use gpu-any with node_selector."
    raise InputError(
        f"Unknown accelerator {name!r}.{guess}{other} List them with: tuneline accelerators",
        reason="UnknownAccelerator",
    )


def _gpu(text: str, name: str) -> Accelerator | None:
    match = _GPU.fullmatch(text)
    if not match or (model := _ALIASES.get(match["model"], match["model"])) not in GPUS:
        return None
    sizes = hardware.gpu_sizes(model)
    count = int(match["before"] or match["after"] or 1)
    if model == ANY_GPU:
        return hardware.gpu_share(model, count)  # Nothing is known of its machines.
    return _one_of([size for size in sizes if size.count == count], sizes, name)


def _tpu(text: str, name: str) -> Accelerator | None:
    match = _TPU.fullmatch(text)
    if not match or (model := _ALIASES.get(match["model"], match["model"])) not in TPUS:
        return None
    sizes = hardware.tpu_sizes(model)
    if topology := match["topology"]:
        fitting = [size for size in sizes if size.name == f"tpu-{model}-{topology}"]
        sides = [int(side) for side in topology.split("x")]
        regular = len(sides) == 3 and sides == sorted(sides) and all(side % 4 == 0 for side in sides)
        if regular and hardware.chips(topology) <= TPUS[model].most_chips:
            fitting = [hardware.tpu_slice(model, topology, one_host=False)]
    else:
        fitting = [size for size in sizes if size.count * size.hosts == int(match["chips"] or 4)]
    return _one_of(fitting, sizes, name)


def _one_of(fitting: list[Accelerator], sizes: list[Accelerator], name: str) -> Accelerator:
    if fitting:
        return fitting[0]
    choices = ", ".join(size.name for size in sizes[:9]) + (", and larger" if len(sizes) > 9 else "")
    raise InputError(
        f"The accelerator {name!r} does not come in that size. Choose from: {choices}.",
        reason="UnknownAccelerator",
    )
