"""`tuneline tune`."""

from typing import Any

import click

from tuneline.cli.common import image_option, json_option, print_json, settings_options
from tuneline.cli.experiment_commands import template_options, template_values
from tuneline.cli.following import check_timeout, follow, launch_options


@click.command("tune")
@click.argument("source")
@template_options
@click.option("--engine", type=click.Choice(["embedded", "katib"]), help="[default: katib on a cluster]")
@click.option("--max-duration", metavar="T", help="End the search after T, with the best so far.")
@click.option("--finish-running", is_flag=True, help="Let running trials finish when the search ends.")
@click.option("--id", help="The run's id. Submitting the same id again attaches to it.")
@launch_options
@settings_options
@image_option
@json_option
def tune_command(
    source: str,
    assignments: tuple[str, ...],
    values_file: str | None,
    timeout: str | None,
    detach: bool,
    dry_run: bool,
    as_json: bool,
    **options: Any,
) -> int:
    """Run an Experiment and print its best parameters. SOURCE is a file, - or a shipped template."""
    from tuneline.tuning.experiment.load import render
    from tuneline.tuning.experiment.yaml_writer import dump
    from tuneline.tuning.launch import launch, preview

    check_timeout(timeout)
    experiment = render(source, template_values(assignments, values_file))
    if not dry_run:
        handle = launch(experiment, **options)
        if detach and handle.run.engine == "katib" and handle.run.max_duration:
            click.echo(f"On Katib, --max-duration needs a client: tuneline wait {handle.id}", err=True)
        return follow(handle, timeout, as_json, detach)
    objects = preview(experiment, **options)
    print_json({"objects": objects}) if as_json else click.echo("---\n".join(map(dump, objects)), nl=False)
    return 0
