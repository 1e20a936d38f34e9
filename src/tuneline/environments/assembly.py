"""Once a pod has tuneline's source: get or build its packages, and start its command among them."""

import json
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from tuneline.environments import site_hook
from tuneline.environments.bootstrap import ROOT, SOURCE, platform
from tuneline.environments.installer import WORKSHOP, Package, install, name_of, packages_in
from tuneline.environments.layers import Layer, Layers, Objects, digest
from tuneline.version import __version__

NEEDS_FILE = "needs.json"
_FRAMEWORKS = ("jax", "jaxlib", "libtpu", "tensorflow", "torch")


class Assembly:
    """The layers that go on this pod's image."""

    def __init__(self, layers: Layers, image: str) -> None:
        self._layers = layers
        self._needs = json.loads(Path(SOURCE, "tuneline", NEEDS_FILE).read_bytes())
        self._folders = [entry for entry in sys.path if not entry.startswith(ROOT) and os.path.isdir(entry)]
        self._names = [name for folder in self._folders for name in sorted(os.listdir(folder))]
        # A tag may move, and may stand for several platforms, so what the image holds counts too.
        installed = [name for name in self._names if name.endswith("-info")]
        holds = digest([sys.executable, sys.version, installed])
        self._content = {"image": image, "holds": holds, "platform": platform()}
        self._content["index"] = os.environ.get("TUNELINE_PACKAGE_INDEX", "")

    def required(self, folder: Path) -> Layer | None:
        """The user's requirements. They replace only those of the image's packages that they name."""
        wanted = json.loads(os.environ.get("TUNELINE_REQUIREMENTS", "[]"))
        if any(re.match(r"cloudpickle-[0-2]\.", name) for name in self._names):
            wanted.append("cloudpickle>=3")  # It reads the function, in the user's process.
        return self._layer(folder, wanted, None, {}, own=False) if wanted else None

    def libraries(self, folder: Path, role: str, below: Layer | None, extras: Sequence[str] = ()) -> Layer:
        """What tuneline imports in such a pod, in the client's versions where those fit."""
        needs, known = self._needs, self._needs["versions"]
        wanted = needs["roles"][role] + [line for each in extras for line in needs["extras"][each]]
        versions = {name: known[name] for name in map(name_of, wanted) if name in known}
        return self._layer(folder, wanted, below, versions, own=True)

    def replaced_builds(self, layer: Layer) -> str:
        """A warning, if the layer hides a package that the image may have built for its accelerator."""
        had = (name.removesuffix(".dist-info").rpartition("-") for name in self._names if "-" in name)
        replaced = [
            f"{name} {version} by {layer.installed[name_of(name)]}"
            for name, _, version in had
            if name_of(name) in layer.installed and ("+" in version or name in _FRAMEWORKS)
        ]
        fix = "To keep the image's build, allow its version."
        return f"requirements replaces the image's {', '.join(replaced)}. {fix}" if replaced else ""

    def _layer(
        self, folder: Path, wanted: Sequence[str], below: Layer | None, versions: Mapping[str, str], own: bool
    ) -> Layer:
        beneath = below.installed if below else {}

        def build(folder: Path) -> None:
            print(f"[tuneline] Installing {'its libraries' if own else 'the requirements'}.", file=sys.stderr)
            present = self._image | {name: Package(version) for name, version in beneath.items()}
            present["tuneline"] = Package(__version__)  # A requirement that needs it never asks an index.
            replaceable = (present.keys() if own else set(map(name_of, wanted))) - {"tuneline"}
            install(folder, wanted, present, replaceable, versions)

        content = {"requirements": wanted, "preferred": versions, "beneath": beneath, "own": own}
        return self._layers.ensure(self._content | content, folder, build)

    @cached_property
    def _image(self) -> dict[str, Package]:
        return packages_in(self._folders)


def enter(recipe: Mapping[str, Any], env: Mapping[str, str], asked_index: bool) -> NoReturn:
    """Replace this process by the pod's command, with the variables `env`."""
    if asked_index:
        from tuneline.environments.reader_maps import publish

        publish(recipe["maps"])
    warning = _unpack(recipe)
    _start({**env, "TUNELINE_ENVIRONMENT_WARNING": warning} if warning else env)


def _unpack(recipe: Mapping[str, Any]) -> str:
    """Returns a warning for the pod's tasks, or nothing."""
    layers, role = Layers(_objects()), recipe["role"]
    assembly = Assembly(layers, recipe["image"])
    required_at, libraries_at = Path(ROOT, site_hook.REQUIRED), Path(ROOT, site_hook.LIBRARIES)
    runs_users_code = role != "driver"  # A search's driver may run the user's sampler.
    required = assembly.required(required_at if runs_users_code else WORKSHOP / "required")
    if role in ("driver", "search") and recipe["tasks"]:
        assembly.libraries(WORKSHOP / "task", "task", required)  # No accelerator then waits for a build.
    if required and runs_users_code:
        layers.unpack(required, required_at)
    below = required if runs_users_code else None
    layers.unpack(assembly.libraries(libraries_at, role, below, recipe["extras"]), libraries_at)
    shutil.rmtree(WORKSHOP, ignore_errors=True)
    return assembly.replaced_builds(required) if required else ""


def _start(env: Mapping[str, str]) -> NoReturn:
    os.mkdir(hook := f"{ROOT}/hook")
    shutil.copyfile(site_hook.__file__, f"{hook}/sitecustomize.py")
    added = {
        "TUNELINE_SITE": hook,
        "PYTHONPATH": os.pathsep.join(filter(None, [hook, env.get("PYTHONPATH")])),
        "PATH": os.pathsep.join([f"{ROOT}/{site_hook.REQUIRED}/bin", env.get("PATH", os.defpath)]),
    }
    os.execve(sys.executable, [sys.executable, *sys.argv[1:]], {**env, **added})


def _objects() -> Objects:
    if "://" not in (store := os.environ["TUNELINE_STORE"]):
        from tuneline.folder_objects import FolderObjects

        return FolderObjects(Path(store))
    from tuneline.bucket_objects import BucketObjects

    return BucketObjects(store, *map(os.environ.get, ("TUNELINE_STORE_ENDPOINT", "TUNELINE_STORE_REGION")))
