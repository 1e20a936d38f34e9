"""Making sure that pods and their client reach the same store."""

import ipaddress
import os
from urllib.parse import urlsplit

from tuneline.environments.layers import PREFIX as LAYERS
from tuneline.environments.own_copy import send_own_copy
from tuneline.errors import SetupError
from tuneline.holds import ENVIRONMENTS, hold
from tuneline.jobs.kubernetes.pods import pod_user
from tuneline.settings import Settings
from tuneline.store import Store


def send_tuneline(settings: Settings, store: Store) -> None:
    """Store the copy that pods fetch if their image has none, and let them keep environments beside it."""
    hold(store, ENVIRONMENTS)
    send_own_copy(store)
    if store.folder:
        store.make_folders(store.local_path(LAYERS))
        share_folder(settings, store, LAYERS)


def check_shared_store(settings: Settings) -> list[str]:
    """Refuse a store that pods cannot reach. Returns notices for the user."""
    is_bucket = "://" in settings.store
    if not is_bucket and not settings.store_claim:
        raise SetupError(
            f"The store {settings.store} is a folder on this machine, which pods cannot reach. Set store to "
            "an s3:// or gs:// URL, or store_claim to the ReadWriteMany claim that is mounted at that path.",
            reason="StoreNotShared",
        )
    if is_bucket and settings.store_claim:
        raise SetupError(
            f"store_claim is set, but the store {settings.store} is a bucket. Remove store_claim, or set "
            "store to the folder where that claim is mounted.",
            reason="StoreNotShared",
        )
    endpoint = settings.store_pod_endpoint or settings.store_endpoint
    if is_bucket and endpoint and _is_loopback(urlsplit(endpoint).hostname or ""):
        raise SetupError(
            f"Pods cannot reach the store at {endpoint}, which for them is the pod itself. Set "
            "store_pod_endpoint to the address that it has inside the cluster.",
            reason="StoreNotShared",
        )
    if is_bucket and endpoint and not settings.store_secret:
        return [f"No store_secret is set, so pods use their own identity for {endpoint}."]
    return []


def share_folder(settings: Settings, store: Store, prefix: str) -> None:
    """Pods never run as root, so a root client hands them the folder on the claim that they write in."""
    if store.folder and os.getuid() == 0:
        user = pod_user(settings)
        for folder, _, _ in os.walk(store.local_path(prefix)):
            try:
                if user:
                    os.chown(folder, user, user, follow_symlinks=False)
                else:
                    os.chmod(folder, 0o777)
            except FileNotFoundError:
                continue
            except PermissionError:  # An NFS server that squashes root leaves only this.
                os.chmod(folder, 0o777)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
