"""Reading `requirements`, in any of its forms, into lines that mean the same in a pod."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from tuneline.credentials import masked, without_credentials
from tuneline.environments.installer import name_of
from tuneline.environments.own_copy import needs
from tuneline.errors import InputError, SetupError, did_you_mean
from tuneline.settings import Settings, is_requirements_file
from tuneline.text import pasted_character, read_text

_MOST_BYTES = 100_000  # They travel in one variable, and Linux allows that 128 KiB.
_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[ =]*(.*)")
_LONG = {"-r": "--requirement", "-e": "--editable", "-i": "--index-url", "-f": "--find-links"}
_PLACES = ("--index-url", "--extra-index-url", "--find-links")
_SWITCHES = ("--no-index", "--no-binary", "--only-binary")
_FOLDER = re.compile(r"(?P<path>[./~].*?)(\[(?P<extras>[\w, .-]*)\])?")
_NAMELESS = re.compile(r"(git\+\w+|https?)://")
_OTHER_FILE = re.compile(r"\.(py|cfg|ya?ml|json)$|Pipfile|requirements")
_LOCK_IT = "Give its uv.lock, or export a requirements.txt."


def resolved(settings: Settings) -> Settings:
    """The settings with each file of `requirements` replaced by its lines. Doing so twice changes nothing."""
    lines: list[str] = []
    for entry in settings.requirements:
        if is_requirements_file(entry):
            lines += _of_file(Path(entry), settings, ())
        elif _OTHER_FILE.search(entry) and os.path.isfile(entry):  # Else an index would be asked for it.
            raise InputError(f"requirements cannot read {entry}. Give a .txt, pyproject.toml or uv.lock.")
        else:
            lines += _of_line(entry.strip(), "requirements", Path.cwd(), settings, ())
    if sum(map(len, lines)) > _MOST_BYTES:
        raise InputError("requirements is over 100 kB. Leave out the hashes, or give the uv.lock.")
    return settings.model_copy(update={"requirements": list(dict.fromkeys(lines))})


def unmet_here(lines: Sequence[str]) -> list[str]:
    """A phrase for each resolved requirement that this Python does not meet, extras aside."""
    unmet = []
    for line in (line for line in lines if not line.startswith("-")):
        if _NAMELESS.match(line):
            unmet.append(f"{line} cannot be checked")
            continue
        requirement = Requirement(_without_hashes(line))
        if requirement.marker and not requirement.marker.evaluate():
            continue
        try:
            version = importlib.metadata.version(requirement.name)
        except importlib.metadata.PackageNotFoundError:
            unmet.append(f"{requirement.name} is missing")
            continue
        if not requirement.specifier.contains(version, prereleases=True):
            unmet.append(f"{requirement.name} is {version}, not {requirement.specifier}")
    return unmet


def _of_file(path: Path, settings: Settings, reading: tuple[Path, ...]) -> Iterator[str]:
    if path.resolve() in reading:
        return
    reading += (path.resolve(),)
    if path.suffix == ".toml":
        yield from _of_project(path, (), settings, reading)
        return
    text = _exported(path, settings) if path.suffix == ".lock" else read_text(path)
    pending = ""
    for number, line in enumerate(f"{text}\n".split("\n"), 1):
        pending += re.sub(r"(^|\s)#.*", "", line)
        if pending.endswith("\\"):
            pending = pending[:-1]
            continue
        whole, pending = re.sub(r"[ \t]+", " ", pending).strip(), ""
        yield from _of_line(whole, f"{path}:{number}", path.parent, settings, reading)


def _of_line(
    line: str, where: str, folder: Path, settings: Settings, reading: tuple[Path, ...]
) -> Iterator[str]:
    def refusal(fault: str) -> InputError:
        return InputError(masked(f"{where}: {without_credentials(line)!r} {fault}"))

    if without_credentials(line) != line:
        raise refusal("holds a credential, which would be stored. Put it in package_index_secret.")
    found = _OPTION.fullmatch(line)
    option, value = (_LONG.get(found[1], found[1]), found[2]) if found else (None, line)
    local = _FOLDER.fullmatch(value)
    if option == "--requirement":
        yield from _of_file(folder / value, settings, reading)
    elif option in _SWITCHES or (option in _PLACES and value.startswith(("https://", "http://"))):
        yield f"{option} {value}".strip()
    elif option not in (None, "--editable"):
        raise refusal("cannot be used in a pod. Leave it out, or list what it stands for.")
    elif local and (folder / local["path"]).resolve() == folder.resolve():
        # The project's own code travels in the snapshot.
        extras = re.findall(r"[\w.-]+", local["extras"] or "")
        yield from _of_project(folder / "pyproject.toml", extras, settings, reading)
    elif name_of(value) != "tuneline" and (local or "file:" in value):
        if not _is_tuneline(folder / local["path"] if local else None):
            raise refusal("is on this machine. Leave it out, and send its code with the project or include.")
    elif _NAMELESS.match(value):
        yield from [] if re.search(r"egg=tuneline(?![\w-])", value) else [value]
    elif value:
        try:
            requirement = Requirement(_without_hashes(value))
        except InvalidRequirement:
            odd = pasted_character(line)
            fix = f"Replace the {odd}." if odd else "Write one like numpy>=2, or a URL."
            raise refusal(f"is not a requirement. {fix}") from None
        if name_of(requirement.name) != "tuneline":
            yield value
            return
        for extra in sorted(requirement.extras):  # tuneline itself comes from the client.
            if extra not in needs()["extras"]:
                raise refusal(f"names no extra of tuneline.{did_you_mean(extra, needs()['extras'])}")
            yield from needs()["extras"][extra]


def _of_project(
    path: Path, extras: Sequence[str], settings: Settings, reading: tuple[Path, ...]
) -> Iterator[str]:
    document = _read_toml(path)
    project, uv = document.get("project", {}), document.get("tool", {}).get("uv", {})
    if not (isinstance(project, dict) and isinstance(project.get("dependencies"), list)):
        raise InputError(f"{path} has no list of dependencies under [project]. {_LOCK_IT}")
    lines = list(project["dependencies"])
    for extra in extras:
        if extra not in project.get("optional-dependencies", {}):
            raise InputError(f"{path} has no extra {extra!r} under [project.optional-dependencies].")
        lines += project["optional-dependencies"][extra]
    # By its name alone, another package would be installed in place of such a one.
    redirected = set(map(name_of, uv.get("sources", {}))) & set(map(name_of, map(str, lines))) - {"tuneline"}
    if redirected or uv.keys() & {"index", "override-dependencies", "constraint-dependencies"}:
        raise InputError(f"{path} says under [tool.uv] where packages come from, or which. {_LOCK_IT}")
    for line in lines:
        yield from _of_line(str(line).strip(), str(path), path.parent, settings, reading)


def _exported(path: Path, settings: Settings) -> str:
    """A lock as requirements, for every platform, without the development groups."""
    if path.name != "uv.lock":
        raise InputError(f"{path} is not a uv.lock. Export a requirements.txt from it.")
    sources = [package.get("source", {}) for package in _read_toml(path, large=True).get("package", [])]
    if not (uv := shutil.which("uv")):
        raise SetupError(f"Reading {path} needs uv. Install it with: pip install uv")
    flags = ["--frozen", "--no-hashes", "--no-default-groups", "--no-emit-workspace", "--no-annotate"]
    done = subprocess.run(
        [uv, "export", "--quiet", "--format=requirements.txt", *flags],
        cwd=path.parent,
        env=os.environ | {"UV_PYTHON_DOWNLOADS": "never", "NO_COLOR": "1"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise InputError(masked(f"uv cannot read {path}: {done.stderr.strip()}"))
    # The export does not say where packages come from. A mirror stands in for the index of most.
    counts = Counter(each["registry"] for each in sources if "registry" in each)
    indexes = [url for url, _ in counts.most_common()]
    options = [f"--index-url {url}" for url in indexes[:1] if not settings.package_index]
    return "\n".join([done.stdout, *options, *(f"--extra-index-url {url}" for url in indexes[1:])])


def _read_toml(path: Path, *, large: bool = False) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig") if large else read_text(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _is_tuneline(folder: Path | None) -> bool:
    """Whether it is a clone, which is how a project depends on tuneline."""
    return folder is not None and (folder / "src" / "tuneline" / "version.py").exists()


def _without_hashes(line: str) -> str:
    return re.sub(r" --hash[= ]\S+", "", line)
