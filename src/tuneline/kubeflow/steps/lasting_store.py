"""A step in a pod never works in a store that dies with the pod."""

import os
from pathlib import Path

from tuneline.errors import SetupError
from tuneline.settings import Settings


def require_lasting_store(settings: Settings) -> None:
    # KFP sets this in every step's pod. A notebook's pod, in which a pipeline may run locally, lacks it.
    if "KFP_POD_NAME" not in os.environ or "://" in settings.store:
        return
    folder = Path(settings.store)
    if settings.store_claim and any(os.path.ismount(each) for each in (folder, *folder.parents[:-1])):
        return
    cause = (
        f"the claim {settings.store_claim} is not mounted there"
        if settings.store_claim
        else "the pipeline was compiled without a profile that names a bucket or a store_claim"
    )
    raise SetupError(
        f"This step's store is the folder {folder} in its own pod, so its models and results would be lost: "
        f"{cause}. Give KFP's compiler tuneline.kubeflow.with_profile(pipeline, profile=NAME), or run: "
        "tuneline pipeline compile PIPELINE --profile NAME",
        reason="StoreNotShared",
    )
