"""Deal a dataset out to the hosts, so that training does not depend on how many there are."""

from typing import Any

from tuneline.errors import InputError, import_extra

__all__ = ["host_share"]


def host_share(*arrays: Any, batch_size: int) -> tuple[Any, ...]:
    """This host's rows of each whole batch of `batch_size`, in order, for each array.

    Read them in batches of `batch_size // jax.process_count()`. A last partial batch is dropped: hosts with
    unequal numbers of steps would wait for each other for ever.
    """
    jax = import_extra("jax", "train", "host_share")
    if batch_size < 1 or batch_size % jax.device_count():
        raise InputError(
            f"batch_size is {batch_size}. Give a multiple of {jax.device_count()}, the device count."
        )
    sizes = {len(array) for array in arrays}
    if len(sizes) != 1 or min(sizes) < batch_size:
        raise InputError(
            f"The arrays have {sorted(sizes)} rows. Give each the same number, {batch_size} or more."
        )
    batches = min(sizes) // batch_size

    def share(array: Any) -> Any:
        dealt = array[: batches * batch_size].reshape(batches, jax.process_count(), -1, *array.shape[1:])
        return dealt[:, jax.process_index()].reshape(-1, *array.shape[1:])

    return tuple(map(share, arrays))
