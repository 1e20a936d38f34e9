"""`tuneline tune`."""

from typing import Any

import click

from tuneline.cli.common import image_option, json_option, print_json, settings_options
from tuneline.cli.experiment_commands import template_options, template_values
from tuneline.cli.following import check_timeout, follow, launch_options


def _objectives(_context: object, _option: object, given: tuple[str, ...]) -> dict[str, str] | None:
    pairs = [text.rpartition("=")[::2] for text in given]
    for text, (name, direction) in zip(given, pairs, strict=True):
        if not name or direction not in ("minimize", "maximize"):
            raise click.BadParameter(f"{text!r} is not NAME=minimize or NAME=maximize.")
    if len(dict(pairs)) < len(pairs):
        raise click.BadParameter("a metric is named twice. Keep one of them.")
    return dict(pairs) or None


@click.command("tune")
@click.argument("source")
@template_options
@click.option("--engine", type=click.Choice(["embedded", "katib"]), help="[default: katib on a cluster]")
@click.option("--max-duration", metavar="T", help="End the search after T, with the best so far.")
@click.option("--finish-running", is_flag=True, help="Let running trials finish when the search ends.")
@click.option("--id", help="The run's id. Submitting the same id again attaches to it.")
@click.option("--trial-steps", type=int, metavar="N", help="A full training; it turns on halving.")
@click.option("--min-trial-steps", type=int, metavar="N", help="The step at which trials are first compared.")
@click.option("--max-total-steps", type=int, metavar="N", help="The steps that all trials together may run.")
@click.option(
    "--objective",
    "objectives",
    multiple=True,
    metavar="NAME=DIRECTION",
    callback=_objectives,
    help="One of several objectives, the Experiment's own first: seconds=minimize.",
)
@click.option("--constraint", "constraints", multiple=True, metavar="BOUND", help="Such as 'megabytes<=50'.")
@click.option("--warm-start", multiple=True, metavar="ID", help="An earlier search to learn from.")
@click.option("--secret", "secrets", multiple=True, help="A Secret whose keys become variables.")
@click.option(
    "--tracker",
    "trackers",
    multiple=True,
    type=click.Choice(["mlflow", "tensorboard"]),
    callback=lambda _context, _option, names: names or None,
    help="An experiment tracker to record the search in.",
)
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
    from tuneline.options import SubmitOptions, parse
    from tuneline.tuning.experiment.load import render
    from tuneline.tuning.experiment.yaml_writer import dump
    from tuneline.tuning.experiment_handle import ExperimentHandle
    from tuneline.tuning.launch import of_experiment, preview

    check_timeout(timeout)
    experiment = render(source, template_values(assignments, values_file))
    parsed = parse(SubmitOptions, options)
    if not dry_run:
        handle = of_experiment(experiment, None, parsed).start(ExperimentHandle)
        if detach and parsed.get("max_duration") and handle.run.settings.default_engine == "katib":
            click.echo(f"On Katib, --max-duration needs a client: tuneline wait {handle.id}", err=True)
        return follow(handle, timeout, as_json, detach)
    objects = preview(experiment, parsed)
    print_json({"objects": objects}) if as_json else click.echo("---\n".join(map(dump, objects)), nl=False)
    return 0
