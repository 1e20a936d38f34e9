"""`tuneline models`: the versions that pipelines have trained, and which is current."""

import json
import time
from typing import Any

import click

from tuneline.cli.common import json_option, print_json, print_table, settings_options


@click.group("models")
def models_command() -> None:
    """List promoted models, or go back to an earlier version."""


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
    metrics = (
        f"{name}={'nan' if value is None else f'{value:.4g}'}" for name, value in version["metrics"].items()
    )
    return [
        model["name"],
        f"{version['number']}{'*' if version['number'] == model['current'] else ''}",
        time.strftime("%Y-%m-%d %H:%M", time.localtime(version["created"])),
        ",".join(metrics) or "-",
        json.dumps(version["params"], separators=(",", ":")),
        version["data_fingerprint"][:12] or "-",
        version["run_id"] or "-",
    ]
