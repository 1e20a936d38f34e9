"""Slice health and elastic retry, for one JAX process that drives many slices."""

from tuneline.errors import import_extra

import_extra("jax", "train", "tuneline.elastic")

from tuneline.elastic.health import (  # noqa: E402
    DefaultSliceHealthChecker,
    SliceHealthChecker,
    get_active_slice_indices,
    get_slice_to_devices,
    is_error_due_to_slice_down,
    wait_for_slices,
)
from tuneline.elastic.manager import (  # noqa: E402
    ElasticRetryLimit,
    ElasticRuntimeError,
    Manager,
    ScaleUpSignalError,
)

__all__ = [
    "DefaultSliceHealthChecker",
    "ElasticRetryLimit",
    "ElasticRuntimeError",
    "Manager",
    "ScaleUpSignalError",
    "SliceHealthChecker",
    "get_active_slice_indices",
    "get_slice_to_devices",
    "is_error_due_to_slice_down",
    "wait_for_slices",
]
