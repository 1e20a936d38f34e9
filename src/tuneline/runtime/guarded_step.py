"""The device check for a pipeline step of the user's own, whose pod has no runner and no tuneline."""

import base64
import json
import zlib
from collections.abc import Sequence
from pathlib import Path

from tuneline.accelerators import Accelerator
from tuneline.runtime.child import startup, step_start
from tuneline.runtime.child.device_guard import Device


def guarded(command: Sequence[str], accelerator: Accelerator, *, check: bool) -> list[str]:
    """`command`, with GKE's driver on its path and, if `check`, the device check. It needs python3."""
    if accelerator.kind == "cpu":
        return list(command)
    name, kind, count = accelerator.name, accelerator.kind, accelerator.count
    refusal = Device(name, kind).refusal("{}") if check else None
    parcel = {"files": startup.sources(), "name": name, "kind": kind, "count": count, "refusal": refusal}
    # Packed, since KFP and Kubernetes both rewrite what looks like a placeholder.
    packed = base64.b64encode(zlib.compress(json.dumps(parcel).encode())).decode()
    return ["python3", "-c", Path(step_start.__file__).read_text("utf-8"), packed, *command]
