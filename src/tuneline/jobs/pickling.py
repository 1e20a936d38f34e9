"""A user's values as a task gets them, pickled, and as people see them, in JSON."""

import io
import math
import os
import pickle
import reprlib
from collections.abc import Mapping
from typing import Any

import cloudpickle

from tuneline.errors import InputError
from tuneline.jobs.data import Data, Uploads
from tuneline.records import DataRef

MAX_PICKLE_BYTES = 256 << 20


def shown(value: Any, *, whole: bool = False, depth: int = 0) -> Any:
    """A value as JSON, for `status` and reports. Unless `whole`, large ones are cut short."""
    if value is None or type(value) in (bool, int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, str | os.PathLike):
        return str(value) if whole else str(value)[:1000]
    if isinstance(value, Mapping | list | tuple) and depth < 8 and (whole or len(value) <= 100):
        if isinstance(value, Mapping):
            return {str(key): shown(entry, whole=whole, depth=depth + 1) for key, entry in value.items()}
        return [shown(entry, whole=whole, depth=depth + 1) for entry in value]
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        return shown(value.item(), whole=whole)
    return repr(value) if isinstance(value, Data) else str(value) if whole else reprlib.repr(value)


def pickled(value: Any, uploads: Uploads, what: str) -> tuple[bytes, dict[str, DataRef]]:
    """Pickle a value. Each `Data` in it is left as a name, which the child replaces by a path."""
    file = io.BytesIO()
    pickler = _Pickler(file, uploads)
    try:
        pickler.dump(value)
    except (TypeError, pickle.PicklingError, AttributeError) as error:
        raise InputError(
            f"{what} cannot be sent to a task: {error}. Create such objects inside the function."
        ) from None
    if file.tell() > MAX_PICKLE_BYTES:
        raise InputError(
            f"{what} is over {MAX_PICKLE_BYTES >> 20} MiB. Save it, and pass tuneline.Data(path)."
        )
    return file.getvalue(), pickler.data


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, uploads: Uploads) -> None:
        super().__init__(file)
        self._uploads = uploads
        self.data: dict[str, DataRef] = {}

    def persistent_id(self, value: Any) -> str | None:
        if type(value) is not Data:
            return None
        ref = self._uploads.add(value)
        self.data[name := f"{ref.source}/{ref.file or ''}"] = ref
        return name
