"""`init`, `doctor`, `accelerators` and `pool`."""

import shlex
import sys
from typing import Any

import click

from tuneline.cli.common import image_option, json_option, print_json, print_table, settings_options


@click.command("init")
@settings_options
@image_option
@click.option("--store-endpoint", help="The bucket's address, unless it is the provider's own.")
@click.option("--store-pod-endpoint", help="The same, where pods know it by another.")
@click.option("--store-region", help="The bucket's region.")
@click.option("--store-secret", help="A Secret with the bucket's credentials.  [default: the pod's identity]")
@click.option("--store-claim", help="The ReadWriteMany claim that a folder store is on.")
@click.option("--checkpoint-claim", help="A ReadWriteMany claim for multi-host checkpoints.")
@click.option(
    "--provider",
    type=click.Choice(["gke", "eks", "eks-auto", "aks", "nvidia"]),
    help="Whose node labels to use.",
)
@click.option("--package-index", metavar="URL", help="A mirror from which pods install.")
@click.option("--package-index-secret", help="A Secret with its username and password.")
@click.option("--queue", help="A Kueue LocalQueue.")
@click.option("--service-account", help="The service account of task pods.")
@click.option(
    "--engine", type=click.Choice(["embedded", "katib"]), help="embedded leaves Katib out of the Role."
)
@click.option("--kfp-host", help="The Kubeflow Pipelines server.")
@click.option(
    "--kfp-namespace", help="Where its steps run.  [default: --namespace; on a single-user server, kubeflow]"
)
@click.option("--kfp-timezone", metavar="ZONE", help="The zone of its schedules.  [default: UTC]")
@click.option("--dashboard", metavar="URL", help="The Kubeflow dashboard, for links.")
@click.option("--default", is_flag=True, help="Use this profile when none is named.")
@click.option("--user", "users", multiple=True, help="Bind this user to the Role too.")
@click.option("--multi-host/--no-multi-host", default=True, help="Whether the Role allows multi-host jobs.")
@click.option("--print-rbac", is_flag=True, help="Only print the Role; write no profile.")
@json_option
def init_command(
    profile: str | None,
    default: bool,
    users: tuple[str, ...],
    multi_host: bool,
    print_rbac: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Write a profile, and print the least RBAC that it needs.

    Pipe the output to `kubectl apply -f -`. Run it again to change some of a profile's settings.
    """
    import yaml

    from tuneline.cluster.profiles import profile_rbac, write_profile
    from tuneline.settings import load_settings

    path = None
    if print_rbac:
        given["backend"] = "kubernetes"
        settings = load_settings(profile, **given)
    else:
        path, settings = write_profile(profile, given, default=default)
    manifests = profile_rbac(settings, users, multi_host)
    if as_json:
        print_json({"file": path and str(path), "settings": settings.model_dump(), "rbac": manifests})
    elif manifests:
        click.echo(yaml.safe_dump_all(manifests, sort_keys=False, default_flow_style=None), nl=False)
    if path:
        option = f" --profile {shlex.quote(profile)}" if profile else ""
        apply = f"\n  tuneline init{option} --print-rbac | kubectl apply -f -" if manifests else ""
        click.echo(f"Wrote {path}. Next:{apply}\n  tuneline doctor{option}", err=True)


@click.command("doctor")
@settings_options
@image_option
@click.option("--timeout", metavar="T", default="5m", show_default=True, help="How long its pods may take.")
@click.option("--accelerator", metavar="NAME", help="Also run a small job on this GPU or TPU.")
@json_option
def doctor_command(timeout: str, as_json: bool, **settings: Any) -> int:
    """Check the cluster, your rights, the store, the image, Katib and KFP. Exits 2 if any check fails."""
    from tuneline.doctor import examine

    checks = []
    for check in examine(timeout=timeout, **settings):
        checks.append(check)
        if not as_json:
            click.echo(f"{check.state:<8}{check.name:<12}{check.message}")
    healthy = all(check.state != "failed" for check in checks)
    if as_json:
        print_json({"ok": healthy, "checks": [vars(check) for check in checks]})
    return 0 if healthy else 2


@click.command("accelerators")
@click.argument("pattern", default="")
@click.option("--profile", help="The profile whose rates to show.")
@json_option
def accelerators_command(pattern: str, profile: str | None, as_json: bool) -> None:
    """List the accelerators, or those of the model PATTERN, or else those whose name contains it."""
    from tuneline.accelerators import catalog, hourly_rate, parse_accelerator
    from tuneline.settings import load_settings

    rates = load_settings(profile).rates
    word = pattern.lower()
    found = [each for each in catalog() if word and each.model == word.removeprefix("gpu-")]
    found = found or [each for each in catalog() if word in each.name] or [parse_accelerator(pattern)]
    entries = [vars(each) | {"rate": hourly_rate(each, rates)} for each in found]
    if as_json:
        print_json({"accelerators": entries})
        return
    columns = {"NAME": "name", "DEVICES/HOST": "count", "HOSTS": "hosts", "GKE LABEL": "label"}
    columns |= {"GKE MACHINE": "machine"} | ({"RATE": "rate"} if rates else {})
    print_table(list(columns), ([entry[key] or "-" for key in columns.values()] for entry in entries))


@click.group("pool")
def pool_command() -> None:
    """List and add node pools."""


@pool_command.command("list")
@settings_options
@json_option
def _list(as_json: bool, **settings: Any) -> None:
    """Show the cluster's pools, from its nodes."""
    from tuneline.cluster.apiserver import Cluster
    from tuneline.cluster.pools import list_pools
    from tuneline.settings import load_settings

    pools = list_pools(Cluster(load_settings(**settings)))
    if as_json:
        print_json({"pools": [vars(pool) for pool in pools]})
        return
    print_table(
        ["POOL", "ACCELERATOR", "MACHINE", "SPOT", "READY", "DEVICES"],
        (
            [
                pool.name,
                pool.accelerator,
                pool.machine,
                "yes" if pool.spot else "no",
                f"{pool.ready}/{pool.nodes}",
                pool.devices,
            ]
            for pool in pools
        ),
    )


@pool_command.command("add")
@click.argument("accelerator")
@click.option("--profile", help="A profile in tuneline.toml.")
@click.option("--context", help="A GKE context, which names the project, location and cluster.")
@click.option("--name", "pool", help="The pool's name.  [default: the accelerator's]")
@click.option("--project", help="The Google Cloud project.")
@click.option("--cluster", help="The GKE cluster.")
@click.option("--location", help="The cluster's region or zone.")
@click.option("--zone", help="The zone of the pool's nodes.")
@click.option("--spot", is_flag=True, help="Use Spot VMs.")
@click.option("--flex-start", is_flag=True, help="Use Flex-start VMs.")
@click.option("--reservation", help="Use this reservation.")
@click.option(
    "--max-nodes", type=click.IntRange(1), default=4, show_default=True, help="A slice sets its own."
)
@click.option("--yes", is_flag=True, help="Run the command without asking.")
@click.option("--dry-run", is_flag=True, help="Only print the command.")
@json_option
def _add(
    accelerator: str,
    profile: str | None,
    context: str | None,
    yes: bool,
    dry_run: bool,
    as_json: bool,
    **shape: Any,
) -> None:
    """Print the gcloud command for a GKE pool that scales from zero, and run it if you agree."""
    from tuneline.cluster.pools import add_pool_commands, run_gcloud
    from tuneline.settings import load_settings

    commands = add_pool_commands(accelerator, load_settings(profile, context=context), **shape)
    click.echo("\n".join(map(shlex.join, commands)), err=as_json)
    agreed = not dry_run and (yes or _agrees())
    if agreed:
        run_gcloud(commands)
    if as_json:
        print_json({"commands": commands, "ran": agreed})


def _agrees() -> bool:
    click.echo("Run it? Its nodes are billed while they exist. [y/N] ", err=True, nl=False)
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    click.echo("Nothing was run. --yes runs it without asking.", err=True)
    return False
