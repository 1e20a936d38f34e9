"""Building the environment of pods that no driver precedes, which are Katib's trials."""

import time

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.resources import JOBS, PODS, name_of
from tuneline.environments.bootstrap import STORE_LOST
from tuneline.environments.container import default_image, launch
from tuneline.environments.layers import PREFIX as LAYERS
from tuneline.environments.layers import digest
from tuneline.errors import InputError, SetupError
from tuneline.files import warn_once
from tuneline.jobs.kubernetes import pods
from tuneline.jobs.kubernetes.access import send_tuneline
from tuneline.jobs.kubernetes.manifests import job
from tuneline.jobs.kubernetes.states import States
from tuneline.outcomes import Reason, State
from tuneline.records import Marker, Run
from tuneline.store import Store


def prepare_environment(run: Run, store: Store) -> None:
    """Have one pod build what the run's pods need, and wait for it. Once it has, this contacts no cluster.

    Raises `InputError` with the resolver's words if a requirement cannot be met.
    """
    settings = run.settings
    if not run.has_trainer:
        return
    send_tuneline(settings, store)
    layers = store.children(LAYERS)
    # An image may hold tuneline, and need no such pod. If it does not, its trials build for themselves.
    if not (settings.requirements or settings.image in (None, default_image()) or layers):
        return
    wanted = digest([launch(settings, "task").variables, settings.context, settings.namespace])
    key = f"environments/prepared/{wanted}.json"
    if not (layers and store.exists(key)) and _build(run):  # The mark outlasts gc.
        Marker(time=time.time()).write(store, key)


def _build(run: Run) -> bool:
    """False if the pod was taken away. The first trial then takes over."""
    cluster = Cluster(run.settings)
    template = pods.driver_pod(run, [pods.PYTHON, "-c", "pass"], "task")
    made = cluster.create(
        job(run, "environment", template, {"backoffLimit": 0, "ttlSecondsAfterFinished": 60})
    )
    states = States(cluster)
    try:
        while current := cluster.get(JOBS, name_of(made)):  # Unless another client saw it end.
            own = cluster.list(PODS, {"batch.kubernetes.io/controller-uid": current["metadata"]["uid"]})
            state = states.single(current, own)
            if state.state is State.SUCCEEDED or (state.interrupted and state.exit_code != STORE_LOST):
                return state.state is State.SUCCEEDED
            if state.state is State.FAILED:
                kind = InputError if state.reason is Reason.ENVIRONMENT_FAILED else SetupError
                raise kind(
                    f"The environment of {run.id} cannot be built. {state.message}", reason=state.reason
                )
            if state.reason:
                warn_once(f"The pod that builds the environment waits. {state.message}")
            time.sleep(0.5)
        return False
    finally:
        cluster.delete(JOBS, name_of(made))
