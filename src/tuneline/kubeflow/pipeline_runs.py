"""Run a pipeline: on Kubeflow Pipelines if `kfp_host` is set, else on this machine.

`**options` are settings, `profile`, and the `token` or `cookies` for the server.
"""

import logging
import math
import secrets
import time
from collections.abc import Callable, Mapping
from typing import Any, Unpack

from tuneline.arguments import type_checked
from tuneline.durations import Duration, seconds, spell
from tuneline.errors import InputError, NotFound, SetupError, TunelineError, WaitTimeout
from tuneline.holds import holding
from tuneline.kubeflow.client.pipeline_status import PipelineStatus
from tuneline.kubeflow.client.preparation import CodeDir, Launch, prepare_launch, refuse_image
from tuneline.kubeflow.client.run_reader import RunReader
from tuneline.kubeflow.client.server import Json, Server, ServerOptions, Unavailable, connect, required
from tuneline.kubeflow.client.step_pods import RunPods
from tuneline.kubeflow.compile.compiler import compile_pipeline
from tuneline.kubeflow.compile.parameters import prepare
from tuneline.kubeflow.compile.pipeline_spec import Spec
from tuneline.kubeflow.local.local_run import new_run_id, run_local
from tuneline.kubeflow.verdicts import read_verdicts
from tuneline.records import State
from tuneline.settings import Settings
from tuneline.store import Store, safe_name
from tuneline.webhooks import post

Progress = Callable[[PipelineStatus], None]

_POLL_SECONDS = 2
_log = logging.getLogger("tuneline")


class PipelineFailed(TunelineError):
    """A run on a server failed or was cancelled. `status` is its last status."""

    reason = "PipelineFailed"
    status: PipelineStatus


class PipelineHandle:
    """A run on a Kubeflow Pipelines server."""

    def __init__(self, server: Server, run_id: str) -> None:
        self.id = safe_name(run_id, "run id")
        self._server = server
        self._pods = RunPods(server, run_id)
        self._reader = RunReader(server)

    @property
    def url(self) -> str | None:
        """The run's page, if the address of KFP's UI is known."""
        return self._server.link(f"runs/details/{self.id}")

    def status(self) -> PipelineStatus:
        status = self._read()
        # KFP records that a run has failed a moment before it records which step did.
        for pause in (0.2, 1, 2):
            if status.state.final and any(step.state is State.RUNNING for step in status.steps):
                time.sleep(pause)
                status = self._read()
        return self._pods.explain(status)

    def wait(self, timeout: Duration | None = None, progress: Progress | None = None) -> PipelineStatus:
        """Return the status of a run that succeeded, or raise `PipelineFailed`. It outlasts an outage."""
        limit = math.inf if timeout is None else seconds(timeout, "timeout")
        deadline, pause, answering = time.monotonic() + limit, 0.1, True
        goes_on = f"The run goes on; follow it with: tuneline pipeline wait {self.id}"
        while True:
            try:
                status, answering = self.status(), True
            except Unavailable as error:
                if answering:
                    _log.warning("%s Still waiting.", error)
                answering = False
            except SetupError as error:
                raise WaitTimeout(f"{error} {goes_on}", reason=error.reason) from None
            else:
                if progress:
                    progress(status)
                if status.state.final:
                    return _succeeded(status)
            if (left := deadline - time.monotonic()) <= 0:
                raise WaitTimeout(f"The run has not ended after {spell(limit)}. {goes_on}")
            time.sleep(min(pause, left))
            pause = min(2 * pause, _POLL_SECONDS)

    def cancel(self) -> None:
        """Terminate the run, unless it has ended. Its trials and jobs stop when their lease lapses."""
        try:
            self._server.call(self._server.api.runs.run_service_terminate_run, self.id)
        except NotFound:
            raise
        except InputError:
            # KFP refuses to terminate a run that has ended or is ending.
            if not (self.status().state.final or self.id in self._reader.cancelled):
                raise
        else:
            self._reader.note_cancel(self.id)

    def _read(self) -> PipelineStatus:
        return self._reader.read(self._server.call(self._server.api.runs.run_service_get_run, self.id))


@type_checked
def run_pipeline(
    pipeline: Any,
    values: Mapping[str, Any] | None = None,
    *,
    version: str | None = None,
    timeout: Duration | None = None,
    progress: Progress | None = None,
    code_dir: CodeDir = None,
    **options: Unpack[ServerOptions],
) -> PipelineStatus:
    """Run a pipeline to its end, or raise an error that says why it failed. Ctrl-C cancels it.

    With a `version`, such as "v3" or "latest", `pipeline` is the name of one that was uploaded.
    """
    settings, server = connect(options)
    if version is not None:
        required(server, "Running an uploaded version")
    if server is None:
        if timeout is not None:
            raise InputError(
                "A timeout needs kfp_host: on this machine a pipeline cannot go on without its caller."
            )
        return _run_here(pipeline, values or {}, settings, code_dir)

    limit = None if timeout is None else seconds(timeout, "timeout")
    handle = submit_pipeline(pipeline, values, version=version, code_dir=code_dir, **options)
    try:
        return handle.wait(limit, progress)
    except KeyboardInterrupt:
        _log.warning("Terminating the run %s", handle.id)
        handle.cancel()
        raise


@type_checked
def submit_pipeline(
    pipeline: Any,
    values: Mapping[str, Any] | None = None,
    *,
    version: str | None = None,
    code_dir: CodeDir = None,
    **options: Unpack[ServerOptions],
) -> PipelineHandle:
    """Check the parameters, start a run on the server, and return at once."""
    server = required(connect(options)[1], "A run that outlives its caller")
    refuse_image(options, pipeline, version)
    launch = prepare_launch(pipeline, version, values, server, code_dir)
    return start_run(server, launch, server.experiment(launch.pipeline))


@type_checked
def attach_pipeline(run_id: str, **options: Unpack[ServerOptions]) -> PipelineHandle:
    """Open any run on the server by its id."""
    return PipelineHandle(required(connect(options)[1], "Opening a pipeline's run"), run_id)


@holding()
def _run_here(
    pipeline: Any, values: Mapping[str, Any], settings: Settings, code_dir: CodeDir
) -> PipelineStatus:
    text, started = compile_pipeline(pipeline, settings), time.time()
    run_id = new_run_id(name := Spec(text).name)
    try:
        outputs = run_local(text, prepare(text, values, settings, code_dir), settings, run_id=run_id)
    except TunelineError as error:
        if error.reason == PipelineFailed.reason:
            post(settings.notify, "pipeline.failed", str(error), pipeline=name, id=run_id)
        raise
    return PipelineStatus(
        id=run_id,
        pipeline=name,
        state=State.SUCCEEDED,
        created=started,
        outputs=outputs,
        decisions=read_verdicts(Store.open(settings), run_id),
    )


def start_run(server: Server, launch: Launch, experiment_id: str) -> PipelineHandle:
    api = server.api.runs
    # KFP lets runs share a name. A unique one lets a retry find the run that a lost reply made.
    name = f"{launch.pipeline[:96]}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"
    body = {"display_name": name, "experiment_id": experiment_id, **launch.fields}

    def find() -> Json | None:
        return next(
            server.rows(api.run_service_list_runs, "runs", {"display_name": name}, **server.scope), None
        )

    return PipelineHandle(server, server.ensure(find, api.run_service_create_run, body)["run_id"])


def _succeeded(status: PipelineStatus) -> PipelineStatus:
    if status.state is State.SUCCEEDED:
        return status
    see = f"\nSee {status.url}" if status.url else ""
    error = PipelineFailed(f"{status.pipeline}: {status.message or status.state}{see}", reason=status.reason)
    error.status = status
    raise error
