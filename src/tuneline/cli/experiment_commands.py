"""`render`, `lint`, `migrate` and `templates`."""

from collections.abc import Iterable, Sequence
from typing import Any

import click

from tuneline.cli.common import image_option, json_option, options, print_json, print_table, settings_options

template_options = options(
    click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Set a variable."),
    click.option("--values", "values_file", metavar="FILE", help="A YAML or JSON file of variables."),
)
trainer_option = click.option(
    "--trainer", metavar="T", help="Your module:function or command, to run from the store."
)


def template_values(assignments: Sequence[str], values_file: str | None) -> dict[str, Any]:
    """The variables of `template_options`. `str()` of a number gives it as it was typed."""
    from tuneline.tuning.experiment.values import load_values

    return load_values(assignments, values_file)


@click.command("render")
@click.argument("source", required=False)
@template_options
@trainer_option
@settings_options
@image_option
@json_option
def render_command(
    source: str | None,
    assignments: Sequence[str],
    values_file: str | None,
    trainer: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Print an Experiment as kubectl and the Katib UI take it.

    SOURCE is a file, - for standard input, or a name from `tuneline templates list`. With --trainer it
    defaults to tpe, and the code is put in the store.
    """
    values = template_values(assignments, values_file)
    if trainer:
        from tuneline.tuning.engines.katib.stored_templates import store_template, whole_experiment
        from tuneline.tuning.from_values import describe

        submission = describe(source, trainer, values, settings)
        template = store_template(submission, submission.run.settings)
        _warn(template.warnings)
        return _print_objects([whole_experiment(template).manifest], as_json)
    if source is None:
        raise click.UsageError("Missing argument 'SOURCE'.")
    if given := [name for name, value in settings.items() if value]:
        raise click.UsageError(f"--{given[0]} goes with --trainer. For a variable: --set {given[0]}=VALUE")

    from tuneline.tuning.experiment.load import render_all
    from tuneline.tuning.experiment.protections import for_katib

    experiments = render_all(source, values)
    _warn(origin.warnings if (origin := experiments[0].origin) else ())
    extended = [each.name for each in experiments if each.extras]
    _warn(f"Katib would pass over {name}'s annotation. Run it with tuneline." for name in extended)
    _print_objects([for_katib(each).manifest for each in experiments], as_json)


def _warn(warnings: Iterable[object]) -> None:
    for warning in warnings:
        click.echo(f"warning: {warning}", err=True)


def _print_objects(objects: list[Any], as_json: bool) -> None:
    from tuneline.tuning.experiment.yaml_writer import dump

    if not as_json:
        click.echo("---\n".join(map(dump, objects)).encode(), nl=False)
    elif len(objects) == 1:
        print_json(objects[0])
    else:
        print_json({"apiVersion": "v1", "kind": "List", "items": objects})


@click.command("lint")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@template_options
@click.option(
    "--engine", type=click.Choice(["embedded", "katib"]), help="What will run them.  [default: katib]"
)
@json_option
def lint_command(
    sources: Sequence[str],
    assignments: Sequence[str],
    values_file: str | None,
    engine: str | None,
    as_json: bool,
) -> int:
    """Check Experiments without a cluster. Errors exit 2; warnings alone exit 0."""
    from tuneline.tuning.experiment.load import lint_source

    values = template_values(assignments, values_file)
    findings = [finding for source in sources for finding in lint_source(source, values, engine)]
    errors = [str(finding) for finding in findings if finding.severity == "error"]
    counts = {"errors": len(errors), "warnings": len(findings) - len(errors)}
    if as_json:
        refusal = {"error": {"reason": "InvalidExperiment", "message": "\n".join(errors)}} if errors else {}
        print_json({**counts, "findings": [finding.to_json() for finding in findings], **refusal})
    else:
        for finding in findings:
            click.echo(finding)
        click.echo(", ".join(f"{n} {noun[:-1] if n == 1 else noun}" for noun, n in counts.items()), err=True)
    return 2 if errors else 0


@click.command("migrate")
@click.argument("file")
@json_option
def migrate_command(file: str, as_json: bool) -> None:
    """Print a v1alpha2 or v1alpha3 Experiment as v1beta1.

    FILE may be - for standard input. What cannot be converted is named with its line, and exits 2.
    """
    from tuneline.tuning.experiment.migrate import migrate

    objects, warnings = migrate(file)
    for warning in warnings:
        click.echo(warning, err=True)
    _print_objects(objects, as_json)


@click.group("templates")
def templates_command() -> None:
    """List the shipped templates, or offer the trial templates in the Katib UI."""


@templates_command.command("list")
@json_option
def list_templates(as_json: bool) -> None:
    """List what `render`, `lint` and `tune` take by name, and the trial templates."""
    from tuneline.tuning.experiment.sources import shipped

    rows = [{"name": each.name, "kind": each.kind, "summary": each.summary} for each in shipped()]
    if as_json:
        print_json({"templates": rows})
    else:
        print_table(["NAME", "KIND", "SUMMARY"], [list(row.values()) for row in rows])


@templates_command.command("install")
@trainer_option
@template_options
@click.option("--into", default="kubeflow", show_default=True, help="The namespace that Katib runs in.")
@click.option("--print", "only_print", is_flag=True, help="Print the ConfigMap, for someone else to apply.")
@settings_options
@image_option
@json_option
def install(
    trainer: str | None,
    assignments: Sequence[str],
    values_file: str | None,
    into: str,
    only_print: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Offer a trial template in the Katib UI's form: your trainer's, or the shipped ones."""
    from tuneline.settings import load_settings
    from tuneline.tuning.engines.katib import form
    from tuneline.tuning.from_values import describe

    values = template_values(assignments, values_file)
    if trainer:
        submission = describe(None, trainer, values, given)
        settings, offer = submission.run.settings, form.offer_trainer(submission, into)
    elif values:
        raise click.UsageError("--values and --set describe a search for --trainer. Give that too.")
    else:
        offer = form.offer_shipped(settings := load_settings(**given), into)
    _warn(offer.warnings)
    if only_print:
        _print_objects([offer.config_map], as_json)
    else:
        form.publish(offer, settings)
    if as_json and not only_print:
        print_json({"config_map": offer.place, "form": offer.changes, "warnings": offer.warnings})
        return
    lines = [f"To run {offer.place}, press New Experiment in the Katib UI, and change:"]
    for step, changes in offer.changes.items():
        lines += [f"  {step}", *(f"    {change}" for change in changes)]
    click.echo("\n".join(lines), err=only_print)
