"""`tuneline models`: the versions that pipelines have trained, and which is current."""

import json
import time
from typing import Any

import click

from tuneline.cli.common import json_option, print_json, print_table, settings_options


@click.group("models")
def models_command() -> None:
    """List and export promoted models, or go back to an earlier version."""


@models_command.command("list")
@click.argument("name", required=False)
@json_option
@settings_options
def list_models(name: str | None, as_json: bool, **settings: Any) -> None:
    """List the versions of every model, or of NAME. A star marks the current one."""
    from tuneline.models import ModelRegistry

    registry = ModelRegistry(**settings)
    models = [registry.describe(each) for each in ([name] if name else registry.names())]
    for warning in (warning for model in models for warning in model["warnings"]):
        click.echo(warning, err=True)
    if as_json:
        print_json({"models": models})
    elif models:
        rows = [_row(model, version) for model in models for version in model["versions"]]
        print_table(["MODEL", "VERSION", "CREATED", "METRICS", "PARAMS", "DATA", "RUN"], rows)
    else:
        click.echo("No model has been promoted yet. Train one with: tuneline pipeline run retrain", err=True)


@models_command.command("history")
@click.argument("name")
@json_option
@settings_options
def show_history(name: str, as_json: bool, **settings: Any) -> None:
    """Show each version of NAME, and each promotion, rejection and rollback."""
    from tuneline.models import ModelRegistry

    events = ModelRegistry(**settings).history(name)
    if as_json:
        print_json({"name": name, "events": [each.model_dump() for each in events]})
        return
    rows = [
        [
            _date(each.time),
            each.event,
            each.version,
            _scores(each.metrics),
            each.data_fingerprint[:12] or "-",
            each.run_id or "-",
            each.message or "-",
        ]
        for each in events
    ]
    print_table(["TIME", "EVENT", "VERSION", "METRICS", "DATA", "RUN", "WHY"], rows)


@models_command.command("export")
@click.argument("name")
@click.argument("target")
@click.option("--version", "number", type=int, metavar="N", help="[default: the current one]")
@click.option("--overwrite", is_flag=True, help="Replace all that TARGET holds.")
@json_option
@settings_options
def export(
    name: str, target: str, number: int | None, overwrite: bool, as_json: bool, **settings: Any
) -> None:
    """Copy a version of NAME to TARGET, a folder or a bucket URL, whole or not at all."""
    from tuneline.models import ModelRegistry

    registry = ModelRegistry(**settings)
    number = registry.version(name, number).number
    place = registry.export(name, target, number, overwrite=overwrite)
    if as_json:
        print_json({"name": name, "version": number, "target": place})
    else:
        click.echo(f"Version {number} of {name} is in {place}")


@models_command.command("rollback")
@click.argument("name")
@click.option("--to", type=int, metavar="VERSION", help="[default: the one that was current before]")
@json_option
@settings_options
def roll_back(name: str, to: int | None, as_json: bool, **settings: Any) -> None:
    """Make an earlier version of NAME current. Nothing is deleted."""
    from tuneline.models import ModelRegistry

    current = ModelRegistry(**settings).rollback(name, to).current
    if as_json:
        print_json({"name": name, "current": current})
    else:
        click.echo(f"Version {current} of {name} is current.")


def _row(model: dict[str, Any], version: dict[str, Any]) -> list[str]:
    return [
        model["name"],
        f"{version['number']}{'*' if version['number'] == model['current'] else ''}",
        _date(version["created"]),
        _scores(version["metrics"]),
        json.dumps(version["params"], separators=(",", ":")),
        version["data_fingerprint"][:12] or "-",
        version["run_id"] or "-",
    ]


def _date(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def _scores(metrics: dict[str, float | None]) -> str:
    pairs = (f"{name}={'nan' if value is None else f'{value:.4g}'}" for name, value in metrics.items())
    return ",".join(pairs) or "-"
