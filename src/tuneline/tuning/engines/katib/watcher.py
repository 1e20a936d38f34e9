"""Katib has no driver. Where someone must be told of a search with no client waiting, a Job stands in."""

from tuneline.cluster.apiserver import Cluster
from tuneline.jobs.kubernetes.access import check_shared_store, share_folder
from tuneline.jobs.kubernetes.manifests import driver_job
from tuneline.layout import RunFolder
from tuneline.records import Run


def check_watcher(run: Run, cluster: Cluster) -> None:
    if wants_watcher(run):
        check_shared_store(run.settings)
        cluster.create(driver_job(run), dry_run=True)


def start_watcher(run: Run, folder: RunFolder, cluster: Cluster) -> None:
    if wants_watcher(run):
        share_folder(run.settings, folder.store, folder.prefix)
        cluster.create(driver_job(run))


def wants_watcher(run: Run) -> bool:
    return run.announces != "nothing" or bool(run.trackers)
