"""Installing, with uv, what an image lacks, in a folder of its own."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tuneline.environments.bootstrap import ROOT, Unfit, index_url, pip

WORKSHOP = Path(ROOT, "workshop")
_UV = "uv>=0.9,<1"
_STUB = "IN_THE_IMAGE"
_VERSION = re.compile(
    r"(\d+!)?\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[a-z0-9.]+)?", re.IGNORECASE
)
_MOST_SAID = 1500  # Kubernetes keeps 2 KiB of a pod's last words.


@dataclass(frozen=True)
class Package:
    version: str
    extras: list[str] = field(default_factory=list)  # What its extras require.


def name_of(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def packages_in(folders: Iterable[str]) -> dict[str, Package]:
    """Of two with one name, that which would be imported. uv cannot read a distribution's odd version."""
    found: dict[str, Package] = {}
    for distribution in importlib.metadata.distributions(path=list(folders)):
        fields = distribution.metadata
        if fields and "Name" in fields and "Version" in fields and _VERSION.fullmatch(fields["Version"]):
            extras = [line for line in distribution.requires or [] if re.search(r"\bextra *==", line)]
            found.setdefault(name_of(fields["Name"]), Package(fields["Version"], extras))
    return found


def install(
    folder: Path,
    wanted: Sequence[str],
    present: Mapping[str, Package],
    replaceable: Collection[str],
    preferred: Mapping[str, str],
) -> None:
    """Install what `wanted` needs beyond what is `present`.

    The versions that are present are held. When the resolver names one in a conflict, it is let go if it is
    `replaceable`, though a `preferred` version is given up first.
    """
    pinned = {name_of(line) for line in wanted if re.match(r"[^;]*(==|@)", line)}
    held = {name: package.version for name, package in present.items() if name not in pinned}
    liked = {name: version for name, version in preferred.items() if name not in present}
    _write_stubs(folder, present)
    while (said := _uv(folder, wanted, held | liked)) is not None:
        named = set(re.findall(r"([a-z0-9][a-z0-9-]*)(?:\[\S*\]|\{[^}]*\})?==", said))
        blamed = named & liked.keys() or named & held.keys() & set(replaceable)
        if not blamed:
            raise Unfit(_explained(said, wanted, sorted(named & held.keys())))
        held, liked = ({name: each[name] for name in each.keys() - blamed} for each in (held, liked))
    for mark in folder.glob(f"*.dist-info/{_STUB}"):
        shutil.rmtree(mark.parent)
    for origin in folder.glob("*.dist-info/direct_url.json"):
        origin.unlink()  # It may hold what a variable in the URL stood for.


def _write_stubs(folder: Path, present: Mapping[str, Package]) -> None:
    """Have uv take them for installed. What they themselves need is the image's affair, so it is left out."""
    for name, package in present.items():
        stub = folder / f"{name.replace('-', '_')}-{package.version}.dist-info"
        stub.mkdir(parents=True)
        extras = sorted({re.findall(r"""extra *== *["'](.*?)["']""", line)[0] for line in package.extras})
        fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {package.version}"]
        fields += [f"Provides-Extra: {extra}" for extra in extras]
        fields += [f"Requires-Dist: {line}" for line in package.extras]
        files = {"METADATA": "\n".join(fields), _STUB: ""}
        files["RECORD"] = "\n".join(f"{stub.name}/{file},," for file in [*files, "RECORD"])
        for file, text in files.items():
            (stub / file).write_text(text + "\n", encoding="utf-8")


def _uv(folder: Path, wanted: Sequence[str], versions: Mapping[str, str]) -> str | None:
    """Returns uv's words if it fails."""
    program = WORKSHOP / "bin" / "uv"
    if not program.exists():
        pip(str(WORKSHOP), [_UV])
    env = os.environ | {
        "UV_CACHE_DIR": str(WORKSHOP / "cache"),
        "UV_INDEX_STRATEGY": "unsafe-first-match",  # A framework's index has old copies of common packages.
        "UV_NO_WRAP": "1",
        "NO_COLOR": "1",
        "PYC_INVALIDATION_MODE": "UNCHECKED_HASH",  # An archive does not keep the files' times.
    }
    if index_url():
        env["UV_DEFAULT_INDEX"] = index_url()
        wanted = [re.sub(r"^--index-url", "--extra-index-url", line) for line in wanted]  # Else it is lost.
    (WORKSHOP / "requirements.txt").write_text("\n".join(wanted), encoding="utf-8")
    (WORKSHOP / "image.txt").write_text("\n".join(f"{name}=={versions[name]}" for name in sorted(versions)))
    command = [str(program), "pip", "install", "--quiet", "--compile-bytecode", "--python", sys.executable]
    command += ["--target", str(folder), "--requirement", "requirements.txt", "--constraint", "image.txt"]
    done = subprocess.run(command, env=env, cwd=WORKSHOP, capture_output=True, text=True, errors="replace")
    return done.stderr.strip() or f"uv exited with code {done.returncode}." if done.returncode else None


def _explained(said: str, wanted: Sequence[str], held: list[str]) -> str:
    fix = "Check requirements, and package_index."
    if "Git executable not found" in said:
        fix = "Use an image that has git, such as python's without -slim, or give the URL of an archive."
    elif unset := sorted(set(re.findall(r"\$\{(\w+)\}", "\n".join(wanted))) - os.environ.keys()):
        fix = (
            f"The pod that installs has no variable {', '.join(unset)}. Use package_index_secret, or give "
            "every pod a Secret with the setting pod."
        )
    elif held:
        fix = f"The image's {', '.join(held[:8])} may be replaced only if requirements names it."
    if len(said) > _MOST_SAID:
        said = f"{said[: _MOST_SAID // 3]} ... {said[-2 * _MOST_SAID // 3 :]}"
    return f"The packages cannot be installed. {said}\n{fix}"
