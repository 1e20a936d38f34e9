"""Run a pipeline on a schedule: on Kubeflow Pipelines if `kfp_host` is set, else from the store.

`**options` are settings, `profile`, and the `token` or `cookies` for the server.
"""

from collections.abc import Callable, Mapping
from typing import Any, Unpack

from tuneline.arguments import type_checked
from tuneline.credentials import is_credential
from tuneline.durations import Duration
from tuneline.errors import InputError
from tuneline.files import warn
from tuneline.holds import holding
from tuneline.kubeflow.client.cron import Timetable, to_kfp
from tuneline.kubeflow.client.pipeline_status import Schedule
from tuneline.kubeflow.client.preparation import CodeDir, prepare_launch, refuse_image
from tuneline.kubeflow.client.server import ServerOptions, connect, required
from tuneline.kubeflow.compile.compiler import compile_pipeline
from tuneline.kubeflow.compile.parameters import prepare
from tuneline.kubeflow.compile.pipeline_spec import Spec
from tuneline.kubeflow.local.local_limits import check_local
from tuneline.kubeflow.schedules.recurring import RecurringRuns
from tuneline.kubeflow.schedules.serving import Scheduler
from tuneline.kubeflow.schedules.stored import StoredSchedules
from tuneline.store import safe_name


@type_checked
def create_schedule(
    name: str,
    pipeline: Any,
    values: Mapping[str, Any] | None = None,
    *,
    version: str | None = None,
    cron: str | None = None,
    every: Duration | None = None,
    timezone: str | None = None,
    code_dir: CodeDir = None,
    **options: Unpack[ServerOptions],
) -> Schedule:
    """Create or replace a schedule. The pipeline, its parameters and the code are frozen as they are now.

    With a `version`, such as "v3" or "latest", `pipeline` is the name of one that was uploaded.
    """
    settings, server = connect(options)
    if version is not None:
        required(server, "Scheduling an uploaded version")
    safe_name(name, "schedule name")
    timetable = Timetable.parse(cron, every, timezone or (settings.kfp_timezone if server else "UTC"))
    if secret := [key for key, value in (values or {}).items() if is_credential(key, value)]:
        warn(
            f"The schedule keeps {', '.join(secret)} as given, for anyone who can read it. "
            "Pass a credential in a Secret, or in the environment of `tuneline schedule serve`."
        )
    if server:
        if timetable.cron and timetable.timezone != settings.kfp_timezone:
            raise InputError(
                f"Kubeflow Pipelines reads every schedule in one time zone, here {settings.kfp_timezone}. "
                "Write the cron expression in that zone, or set kfp_timezone if the server has another."
            )
        if timetable.cron:
            to_kfp(timetable.cron)  # To refuse it before any code is uploaded.
        refuse_image(options, pipeline, version)
        launch = prepare_launch(pipeline, version, values, server, code_dir, recurring=True)
        recurring = RecurringRuns(server)
        recurring.create(name, launch, timetable)
        return recurring.get(name)

    stored, text = StoredSchedules(settings), compile_pipeline(pipeline, settings)
    with holding():
        spec, parameters = Spec(text), prepare(text, values or {}, settings, code_dir, recurring=True)
        check_local(spec, parameters)
        stored.create(name, spec, parameters, timetable)
    return stored.get(name)


def list_schedules(**options: Unpack[ServerOptions]) -> list[Schedule]:
    """Every schedule, by name, with its last run and next times. A damaged one only gets a warning."""
    return _home(options).all()


@type_checked
def pause_schedule(name: str, **options: Unpack[ServerOptions]) -> Schedule:
    """Start no more runs. One that is in progress goes on."""
    home = _home(options)
    home.pause(name)
    return home.get(name)


@type_checked
def resume_schedule(name: str, **options: Unpack[ServerOptions]) -> Schedule:
    """Start runs again. If times passed during the pause, one run makes up for them."""
    home = _home(options)
    home.resume(name)
    return home.get(name)


@type_checked
def delete_schedule(name: str, **options: Unpack[ServerOptions]) -> None:
    """Remove a schedule. A run that is in progress goes on, and promoted models stay."""
    _home(options).delete(name)


@type_checked
def schedule_logs(name: str, **options: Unpack[ServerOptions]) -> str:
    """The log of a schedule's last run. On a server, it lasts as long as the steps' pods do."""
    return _home(options).logs(name)


@type_checked
def serve_schedules(
    *, once: bool = False, say: Callable[[str], None] = print, **options: Unpack[ServerOptions]
) -> bool:
    """Run the store's schedules until interrupted, which cancels the runs that this call started.

    With `once`, run what is due now, wait for it, and return whether all of it succeeded.
    `say` is given a line for each run that starts or ends.
    """
    settings, server = connect(options)
    if server:
        raise InputError(
            f"Kubeflow Pipelines at {server.host} runs its schedules by itself. For those in the store, "
            "use a profile without kfp_host."
        )
    scheduler = Scheduler(settings, say)
    return scheduler.serve_once() if once else scheduler.serve()


def _home(options: ServerOptions) -> RecurringRuns | StoredSchedules:
    settings, server = connect(options)
    return RecurringRuns(server) if server else StoredSchedules(settings)
