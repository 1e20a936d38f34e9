"""From a run to its backend. Only that one is imported, since the Kubernetes client takes seconds."""

from tuneline.jobs.base import Backend
from tuneline.layout import RunFolder
from tuneline.records import Run


def open_backend(run: Run, folder: RunFolder) -> Backend:
    if run.settings.backend == "local":
        from tuneline.jobs.local.local_backend import LocalBackend

        return LocalBackend(run, folder)
    from tuneline.jobs.kubernetes.cluster_backend import KubernetesBackend

    return KubernetesBackend(run, folder)
