"""What a release has promised: its names, arguments, flags and JSON keys.

`python tests/released/test_released.py` adds today's surface to `released.json`. It never removes an entry.
"""

import importlib
import inspect
import json
from pathlib import Path

import click

from tuneline.cli.main import root
from tuneline.records import Objective, RunStatus, State, TaskOptions, TaskStatus
from tuneline.settings import Settings

RELEASED = Path(__file__).with_name("released.json")
MODULES = ["", ".components", ".elastic", ".kubeflow", ".models", ".params", ".pipelines", ".reports"]
MODULES += [".runtime.callbacks", ".runtime.checkpoints", ".runtime.hosts_data", ".katib_experiments.digits"]
MODULES += [".keras", ".checkpoints"]


def names_of(path, thing):
    yield path
    thing = getattr(thing, "python_func", None) or getattr(thing, "pipeline_func", thing)
    if inspect.isfunction(thing):
        yield from (f"{path}({name})" for name in inspect.signature(thing).parameters if name != "self")
    elif inspect.isclass(thing):
        built_by_users = not thing.__name__.endswith(("Handle", "Result"))
        for owner in (each for each in thing.__mro__ if each.__module__.startswith("tuneline")):
            for name, member in (dict.fromkeys(vars(owner).get("__annotations__", ())) | vars(owner)).items():
                if not name.startswith(("_", "model_")) or (name == "__init__" and built_by_users):
                    yield from names_of(f"{path}.{name}", member)


def flags_of(path, command):
    yield path
    yield from (
        f"{path} {flag}" for each in command.params for flag in each.opts + each.secondary_opts if "-" in flag
    )
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from flags_of(f"{path} {name}", command.get_command(context, name))


def keys_of(path, document):
    for key, value in document.items() if isinstance(document, dict) else ():
        yield f"{path}.{key}"
        yield from keys_of(f"{path}.{key}", value[0] if value and isinstance(value, list) else value)


def surface():
    modules = [importlib.import_module(f"tuneline{name}") for name in MODULES]
    found = {
        each
        for m in modules
        for name in m.__all__
        for each in names_of(f"{m.__name__}.{name}", getattr(m, name))
    }
    found |= set(flags_of("$ tuneline", root))
    found |= {f"option {name}" for name in TaskOptions.model_fields} | {
        f"setting {name}" for name in Settings.model_fields
    }
    for kind in ("job", "batch", "experiment"):
        parts = {
            "tasks": [TaskStatus(index=0, name="0")],
            "objective": Objective(name="loss", direction="minimize"),
        }
        found |= set(keys_of(f"json {kind}", RunStatus(id="a", kind=kind, created=0, **parts).to_json()))
    return found


def test_the_public_surface_is_the_listed_one():
    listed, found = set(json.loads(RELEASED.read_text())), surface()
    assert listed - found == set(), "programs that use these would break"
    assert found - listed == set(), "new promises: run this file to list them"
    assert len(State) == 7


if __name__ == "__main__":
    known = json.loads(RELEASED.read_text()) if RELEASED.exists() else []
    RELEASED.write_text(json.dumps(sorted(surface().union(known)), indent=0) + "\n")
