"""Options and output that commands share. Command modules import the library inside their functions."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TypeVar

import click

from tuneline.credentials import masked

F = TypeVar("F", bound=Callable[..., Any])


def options(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    """Join several click options into one decorator."""

    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")

# These arrive as **settings, ready for `load_settings` or any public function.
settings_options = options(
    click.option("--profile", help="A profile in tuneline.toml."),
    click.option("--backend", type=click.Choice(["local", "kubernetes"]), help="Where work runs."),
    click.option("--store", help="A folder or a bucket URL.  [default: .tuneline]"),
    click.option("--namespace", help="The Kubernetes namespace."),
    click.option("--context", help="The kubeconfig context."),
)
image_option = options(
    click.option("--image", help="The container image, on a cluster.  [default: the public Python image]"),
    click.option(
        "--requirements",
        multiple=True,
        metavar="WHAT",
        callback=lambda _context, _option, entries: list(entries) or None,
        help="A package for pods to install, or a requirements.txt, pyproject.toml or uv.lock.",
    ),
)
include_option = click.option(
    "--include",
    multiple=True,
    metavar="PATH",
    callback=lambda _context, _option, paths: paths or None,  # Without any, the profile's count.
    help="Add this to the snapshot, though git ignores it.",
)
timeout_option = click.option("--timeout", metavar="T", help="Stop waiting after T; the work goes on.")


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns that `grep` and `awk` can read."""
    lines = [list(header), *([" ".join(str(cell).split()) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def fail(reason: str, message: str, code: int, as_json: bool) -> NoReturn:
    message = masked(message)
    if as_json:
        print_json({"error": {"reason": reason, "message": message}})
    click.echo(f"tuneline: {message}", err=True)
    sys.exit(code)
