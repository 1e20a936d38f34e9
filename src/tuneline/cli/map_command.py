"""`tuneline map`."""

import shlex
from typing import Any

import click

import tuneline
from tuneline.cli.common import image_option, json_option, print_json, settings_options
from tuneline.cli.following import check_timeout, follow, launch_options


@click.command("map", context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND... ::: NAME=V1,V2 [::: ...]")
@click.option("--accelerator", metavar="A", help="Such as gpu-l4; see `tuneline accelerators`.")
@click.option("--spot", is_flag=True, help="Use spot capacity. Pre-emption costs no retry.")
@click.option("--max-concurrent", type=int, metavar="N", help="How many tasks run at once.")
@click.option("--retries", type=int, metavar="N", help="Extra attempts for a task that fails.")
@click.option("--canary/--no-canary", default=True, help="Run task 0 alone first.  [default: on]")
@click.option("--fail-fast", is_flag=True, help="Start nothing new after a failure.")
@click.option("--minimize", metavar="NAME", help="Name the task with the lowest NAME=value in its log.")
@click.option("--maximize", metavar="NAME", help="Name the task with the highest.")
@click.option("--name", help="A name to find the batch by.")
@click.option("--code-dir", help="The folder to snapshot and run in.  [default: .]")
@click.option("--cpu", help="The CPU request of a pod, such as 4.")
@click.option("--memory", help="The memory of a pod, such as 16Gi.")
@click.option("--secret", "secrets", multiple=True, help="A Secret whose keys become variables.")
@click.option("--hosts", type=int, metavar="N", help="Run each task on N hosts.")
@click.option("--min-hosts", type=int, metavar="N", help="Go on with as few as N of them.")
@click.option("--tasks-per-pod", type=int, metavar="N", help="Run N short tasks in each pod.")
@launch_options
@settings_options
@image_option
@json_option
def map_command(
    words: tuple[str, ...], timeout: str | None, detach: bool, dry_run: bool, as_json: bool, **options: Any
) -> int:
    """Run a command for every combination of values.

    \b
    tuneline map --accelerator gpu-l4 -- python3 train.py --lr {lr} ::: lr=0.01,0.001
    """
    from tuneline.jobs.commands import preview
    from tuneline.jobs.sweeps import parse_sweep

    check_timeout(timeout)
    command, values = parse_sweep(words)
    if not dry_run:
        return follow(tuneline.map(command, values, **options), timeout, as_json, detach)
    commands, objects = preview(command, values, **options)
    if as_json:
        print_json({"commands": commands, "objects": objects})
    else:
        click.echo("\n".join(map(shlex.join, commands)))
    return 0
