"""`tuneline demo` and `tuneline pipeline`."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tuneline.cli.common import (
    image_option,
    include_option,
    json_option,
    options,
    print_json,
    print_table,
    settings_options,
    timeout_option,
)
from tuneline.cli.experiment_commands import template_options, template_values

if TYPE_CHECKING:
    from collections.abc import Callable

    from tuneline.kubeflow import PipelineStatus
from tuneline.own_files import mark_own

_NO_LINK = "kfp_host serves no pages. For links, set KF_PIPELINES_UI_ENDPOINT to the UI's address."

kfp_host_option = click.option("--kfp-host", metavar="URL", help="The Kubeflow Pipelines server.")
server_options = options(settings_options, kfp_host_option, json_option)
parameter_options = options(
    template_options,
    click.option(
        "--code-dir", metavar="FOLDER", help="The code that the steps run.  [default: this project]"
    ),
    include_option,
    image_option,
)
version_option = click.option(
    "--version", metavar="V", help="Take the uploaded PIPELINE, in this version: a name, v3 or latest."
)


def parameter_values(assignments: tuple[str, ...], values_file: str | None) -> dict[str, Any]:
    """Numbers are left as they were typed, for the parameter's type to read: `3.10` may be text."""
    values = template_values(assignments, values_file)
    return {name: str(value) if hasattr(value, "spelling") else value for name, value in values.items()}


@click.command("demo")
@settings_options
@image_option
@json_option
def demo_command(as_json: bool, **settings: Any) -> None:
    """Tune, train and evaluate a digit classifier in a real pipeline."""
    from tuneline.kubeflow.demo import run_demo
    from tuneline.settings import load_settings

    found = vars(run_demo(load_settings(**settings)))
    if as_json:
        print_json(found)
        return
    click.echo(f"Report:           {found['report']}")
    click.echo(f"Best parameters:  {found['params']}")
    click.echo(f"Test accuracy:    {found['scores']['accuracy']:.4f}")
    click.echo(f"Model:            {found['model']}")


@click.group("pipeline")
def pipeline_command() -> None:
    """Compile, upload and run pipelines.

    PIPELINE is a shipped name (tune_and_train, retrain), file.py:name, or a compiled .yaml or .json file.
    """


@pipeline_command.command("compile")
@click.argument("pipeline")
@click.option("--output", "-o", metavar="FILE", help="Write the YAML there, not to standard output.")
@image_option
@settings_options
def compile_command(pipeline: str, output: str | None, **settings: Any) -> None:
    """Write a pipeline or a component as KFP's YAML."""
    from tuneline.errors import SetupError
    from tuneline.kubeflow import compile_pipeline
    from tuneline.kubeflow.client.preparation import require_profile
    from tuneline.kubeflow.compile.pipeline_spec import Spec

    text = compile_pipeline(pipeline, **settings)
    try:
        require_profile(Spec(text))
    except SetupError as error:
        click.echo(f"On a server, this will not run as it is. {error}", err=True)
    if output in (None, "-"):
        click.echo(text, nl=False)
    else:
        Path(str(output)).write_bytes(text.encode())
        mark_own(Path(str(output)))


@pipeline_command.command("upload")
@click.argument("pipeline")
@click.option("--name", help="Its name on the server.  [default: the pipeline's own]")
@parameter_options
@server_options
def upload_command(
    pipeline: str, assignments: tuple[str, ...], values_file: str | None, as_json: bool, **rest: Any
) -> None:
    """Create the pipeline on the server, or add a version if it has changed.

    Values given with --set become the defaults of its parameters.
    """
    from tuneline.kubeflow import upload_pipeline

    upload = upload_pipeline(pipeline, parameter_values(assignments, values_file), **rest)
    if as_json:
        print_json(upload.model_dump())
    else:
        click.echo(
            f"{upload.pipeline}: {upload.change}, version {upload.version}\n{upload.url or ''}".strip()
        )


@pipeline_command.command("list")
@click.argument("name", required=False)
@click.option("--runs", type=click.IntRange(0), default=10, show_default=True, help="How many runs to show.")
@server_options
def list_command(name: str | None, as_json: bool, **rest: Any) -> None:
    """Show the server's pipelines and recent runs, or the versions and runs of NAME."""
    from tuneline.kubeflow import list_pipelines

    def clock(moment: float) -> str:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))

    found = list_pipelines(name, **rest)
    if as_json:
        print_json(found.model_dump())
        return
    print_table(
        ("PIPELINE", "VERSION", "UPLOADED", "DESCRIPTION"),
        (
            (each.pipeline, each.version, clock(each.created), each.description.partition("\n")[0])
            for each in found.pipelines
        ),
    )
    click.echo()
    print_table(
        ("RUN", "PIPELINE", "STATE", "STARTED"),
        ((run.id, run.pipeline, run.state, clock(run.created)) for run in found.runs),
    )


@pipeline_command.command("run")
@click.argument("pipeline")
@version_option
@parameter_options
@timeout_option
@click.option("--detach", is_flag=True, help="Start the run on the server, print its id, and return.")
@server_options
def run_command(
    pipeline: str,
    assignments: tuple[str, ...],
    values_file: str | None,
    timeout: str | None,
    detach: bool,
    as_json: bool,
    **rest: Any,
) -> None:
    """Run a pipeline: on the server if kfp_host is set, else on this machine."""
    from tuneline.kubeflow import run_pipeline, submit_pipeline

    values = parameter_values(assignments, values_file)
    if not detach:
        _follow(lambda show: run_pipeline(pipeline, values, timeout=timeout, progress=show, **rest), as_json)
        return
    handle = submit_pipeline(pipeline, values, **rest)
    if handle.url:
        click.echo(handle.url, err=True)
    click.echo(json.dumps({"id": handle.id, "url": handle.url}) if as_json else handle.id)


@pipeline_command.command("wait")
@click.argument("run_id", metavar="ID")
@timeout_option
@server_options
def wait_command(run_id: str, timeout: str | None, as_json: bool, **settings: Any) -> None:
    """Follow a run on the server, and exit with its outcome. Ctrl-C leaves it running."""
    from tuneline.kubeflow import attach_pipeline

    _follow(lambda show: attach_pipeline(run_id, **settings).wait(timeout, show), as_json)


@pipeline_command.command("cancel")
@click.argument("run_id", metavar="ID")
@server_options
def cancel_command(run_id: str, as_json: bool, **settings: Any) -> None:
    """Terminate a run on the server."""
    from tuneline.kubeflow import attach_pipeline

    handle = attach_pipeline(run_id, **settings)
    handle.cancel()
    _show(handle.status(), as_json)


class _Lines:
    """Prints the run's link, then a line for each change of a step, and for each new cause of a stall."""

    def __init__(self) -> None:
        self._last: set[str] = set()

    def __call__(self, status: "PipelineStatus") -> None:
        lines = [f"Run {status.id}: {status.url or _NO_LINK}"]
        lines += [f"[{step.name}] {step.state}" for step in status.steps]
        if status.message and not status.state.final:
            lines.append(status.message)
        for line in dict.fromkeys(lines):
            if line not in self._last:
                click.echo(line, err=True)
        self._last = set(lines)


def _follow(wait: "Callable[[_Lines], PipelineStatus]", as_json: bool) -> None:
    from tuneline.kubeflow import PipelineFailed

    try:
        _show(wait(_Lines()), as_json)
    except PipelineFailed as error:
        if as_json:
            print_json(error.status.model_dump())
        click.echo(f"tuneline: {error}", err=True)
        raise click.exceptions.Exit(1) from None


def _show(status: "PipelineStatus", as_json: bool) -> None:
    if as_json:
        print_json(status.model_dump())
        return
    click.echo(f"{status.pipeline}: {status.state}. {status.message}".strip())
    for name, value in status.outputs.items():
        click.echo(f"{name}: {value}")
    for decision in status.decisions:
        click.echo(decision)
