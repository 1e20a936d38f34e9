"""`render`, `lint`, `migrate` and `templates`."""

from collections.abc import Sequence
from typing import Any

import click

from tuneline.cli.common import image_option, json_option, options, print_json, print_table, settings_options

template_options = options(
    click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Set a variable."),
    click.option("--values", "values_file", metavar="FILE", help="A YAML or JSON file of variables."),
)


def template_values(assignments: Sequence[str], values_file: str | None) -> dict[str, Any]:
    """The variables of `template_options`. `str()` of a number gives it as it was typed."""
    from tuneline.tuning.experiment.values import load_values

    return load_values(assignments, values_file)


@click.command("render")
@click.argument("source")
@template_options
@json_option
def render_command(source: str, assignments: Sequence[str], values_file: str | None, as_json: bool) -> None:
    """Print an Experiment as kubectl and the Katib UI take it.

    SOURCE is a file, - for standard input, or a name from `tuneline templates list`.
    """
    from tuneline.tuning.experiment.load import render_all

    experiments = render_all(source, template_values(assignments, values_file))
    for warning in origin.warnings if (origin := experiments[0].origin) else ():
        click.echo(f"warning: {warning}", err=True)
    for name in (each.name for each in experiments if each.extras):
        click.echo(f"warning: Katib would pass over {name}'s annotation. Run it with tuneline.", err=True)
    _print_objects([each.manifest for each in experiments], as_json)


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
@settings_options
@image_option
@json_option
def install(as_json: bool, **settings: Any) -> None:
    """Publish the trial templates as a ConfigMap, which the Katib UI's form then offers."""
    from tuneline.settings import load_settings
    from tuneline.tuning.engines.katib.ui import install_templates

    name = install_templates(load_settings(**settings))
    if as_json:
        print_json({"config_map": name})
    else:
        click.echo(f"The Katib UI now offers the trial templates of {name}.")
