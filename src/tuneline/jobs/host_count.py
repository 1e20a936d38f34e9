"""Work out how many hosts a task has, and refuse the combinations that cannot work."""

from collections.abc import Iterator

from tuneline.accelerators import Accelerator, parse_accelerator
from tuneline.errors import InputError
from tuneline.records import TaskOptions
from tuneline.settings import Settings


def resolve(options: TaskOptions, settings: Settings) -> TaskOptions:
    """The options with `hosts` counting the hosts of all slices. Raises `InputError` with every fault."""
    accelerator = parse_accelerator(options.accelerator)
    hosts = accelerator.hosts * options.slices if accelerator.kind == "tpu" else options.hosts
    faults = [*_shape_faults(options, accelerator, hosts)]
    if options.pathways:
        faults += _pathways_faults(accelerator, settings)
    elif hosts > 1:
        faults += _store_faults(settings)
    if hosts > 1 or options.pathways:
        sharing = {
            "pack": options.pack > 1,
            "reuse_workers": options.reuse_workers,
            "tasks_per_pod": options.tasks_per_pod > 1,
        }
        faults += [
            f"{name} shares one host among tasks, and this task spans hosts. Leave it out."
            for name, given in sharing.items()
            if given
        ]
    if faults:
        raise InputError("\n".join(faults))
    return options.model_copy(update={"hosts": hosts})


def _shape_faults(options: TaskOptions, accelerator: Accelerator, hosts: int) -> Iterator[str]:
    name, least = accelerator.name, options.min_hosts
    if accelerator.kind != "tpu" and options.slices > 1:
        yield f"slices is for TPUs, and {name} is not one. Use hosts={options.slices}."
    if options.hosts not in (1, hosts):
        yield (
            f"hosts is {options.hosts}, but {options.slices} x {name} has {hosts}. "
            "Leave hosts out, and choose a topology and a number of slices."
        )
    if least is None:
        return
    if least > hosts or hosts == 1:
        yield f"min_hosts is {least}, and the task has {hosts}. Give more hosts, or leave min_hosts out."
    elif least % accelerator.hosts:
        yield (
            f"min_hosts is {least}, but {name} works only with all {accelerator.hosts} hosts of a slice. "
            f"Ask for several slices, and give a multiple of {accelerator.hosts}."
        )


def _store_faults(settings: Settings) -> Iterator[str]:
    if "://" not in settings.store:
        return
    cause = (
        f"Hosts write one checkpoint together, in a folder that they share, and {settings.store} is a bucket."
    )
    if settings.backend == "local":
        yield f"{cause} Use a folder as the store."
    elif not settings.checkpoint_claim:
        yield f"{cause} Set checkpoint_claim to a ReadWriteMany PersistentVolumeClaim."


def _pathways_faults(accelerator: Accelerator, settings: Settings) -> Iterator[str]:
    if settings.backend != "kubernetes" or settings.provider != "gke":
        yield "Pathways runs only on GKE. Use the kubernetes backend there, or leave pathways out."
    if accelerator.kind != "tpu" or accelerator.name.startswith("tpu-v3"):
        yield f"Pathways needs a TPU from v4 on, such as tpu-v6e-4x4, and not {accelerator.name}."
    if not settings.store.startswith("gs://"):
        yield "Pathways keeps its scratch files in Cloud Storage. Set store to a gs:// URL."
