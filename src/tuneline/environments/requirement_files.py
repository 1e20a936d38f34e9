"""Reading `requirements`, in any of its forms, into lines that mean the same in a pod."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sysconfig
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
from tuneline.files import warn_once
from tuneline.settings import Settings, is_requirements_file
from tuneline.text import pasted_character, read_text

Table = dict[str, Any]

_MOST_BYTES = 100_000  # They travel in one variable, and Linux allows that 128 KiB.
_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[ =]*(.*)")
_LONG = {"-r": "--requirement", "-e": "--editable", "-i": "--index-url", "-f": "--find-links"}
_PLACES = ("--index-url", "--extra-index-url", "--find-links")
_SWITCHES = ("--no-index", "--no-binary", "--only-binary")
_FOLDER = re.compile(r"(?P<path>[./~].*?)(\[[\w, .-]*\])?")
_NAMELESS = re.compile(r"(git\+\w+|https?)://")
_ARCHIVE = re.compile(r"[^:@]*\.(whl|tar\.gz|zip)(\[.*\])?")
_OTHER_TOOLS = re.compile(r"(.*/)?(setup\.(py|cfg)|(environment|env|conda)\.ya?ml|Pipfile|requirements/?)")
_OTHER_FILE = re.compile(r"\.(py|cfg|ya?ml|json|pip)$|requirements", re.IGNORECASE)
_WHENCE = {
    "uv": {"index", "index-url", "extra-index-url", "find-links", "no-index"}
    | {"override-dependencies", "constraint-dependencies"},
    "poetry": {"source"},
    "pdm": {"source"},
}
_LOCK_IT = "Give its uv.lock, or export a requirements.txt."


def resolved(settings: Settings) -> Settings:
    """The settings with each file of `requirements` replaced by its lines. Doing so twice changes nothing."""
    lines: list[str] = []
    for entry in settings.requirements:
        if is_requirements_file(entry):
            lines += _of_file(Path(entry), settings, ())
        elif _OTHER_TOOLS.fullmatch(entry) or (_OTHER_FILE.search(entry) and os.path.isfile(entry)):
            # An index would be asked for it. Its ending alone says little: ruamel.yaml is a package.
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
    if path.suffix.lower() == ".toml":
        yield from _of_project(path, (), settings, reading)
        return
    # Rye's requirements.lock is plain text.
    is_lock = path.suffix.lower() == ".lock" and not path.name.startswith("requirements")
    text = _exported(path, settings) if is_lock else read_text(path)
    if not text.strip():
        warn_once(f"{path} is empty, so nothing is installed from it.")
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
    if option == "--requirement" and "://" not in value:
        yield from _of_file(folder / value, settings, reading)
    elif option in _SWITCHES or (option in _PLACES and value.startswith(("https://", "http://"))):
        yield f"{option} {value}".strip()
    elif option not in (None, "--editable"):
        raise refusal("cannot be used in a pod. Leave it out, or list what it stands for.")
    elif local and (folder / local["path"]).resolve() == folder.resolve():
        # The project's own code travels in the snapshot.
        yield from _of_project(folder / "pyproject.toml", _extras_of(value), settings, reading)
    elif _is_tuneline(value, folder / local["path"] if local else None):  # It comes from the client.
        for extra in sorted(_extras_of(value)):
            if extra not in needs()["extras"]:
                raise refusal(f"names no extra of tuneline.{did_you_mean(extra, needs()['extras'])}")
            yield from needs()["extras"][extra]
    elif local or "file:" in value or _ARCHIVE.fullmatch(value):
        raise refusal("is on this machine. Leave it out, and send its code with the project or include.")
    elif _NAMELESS.match(value):
        yield value
    elif is_requirements_file(value):
        raise refusal("is a file. Write -r before it.")
    elif value:
        try:
            Requirement(_without_hashes(value))
        except InvalidRequirement:
            odd = pasted_character(line)
            fix = f"Replace the {odd}." if odd else "Write one like numpy>=2, or a URL."
            raise refusal(f"is not a requirement. {fix}") from None
        yield value


def _of_project(
    path: Path, extras: Sequence[str], settings: Settings, reading: tuple[Path, ...]
) -> Iterator[str]:
    document = _read_toml(path)
    project, tools = document.get("project", {}), document.get("tool", {})
    if not (isinstance(project, dict) and isinstance(project.get("dependencies"), list)):
        raise InputError(f"{path} has no list of dependencies under [project]. {_LOCK_IT}")
    lines = [*_listed(path, project, project["dependencies"], ()), *_of_extras(path, project, extras, ())]
    # By its name alone, another package would be installed in place of such a one.
    sources = set(map(name_of, tools.get("uv", {}).get("sources", {})))
    redirected = sources & set(map(name_of, lines)) - {"tuneline"}
    for tool, keys in _WHENCE.items():
        if tools.get(tool, {}).keys() & keys or (tool == "uv" and redirected):
            raise InputError(
                f"{path} says under [tool.{tool}] where packages come from, or which. {_LOCK_IT}"
            )
    for line in lines:
        yield from _of_line(line, str(path), path.parent, settings, reading)


def _listed(path: Path, project: Table, entries: Sequence[object], seen: tuple[str, ...]) -> Iterator[str]:
    """A project may name its own extras, and must then not be looked up in an index."""
    for line in (str(entry).strip() for entry in entries):
        if name_of(line) != name_of(str(project.get("name"))):
            yield line
        elif ";" in line:
            raise InputError(f"{path} names itself with a marker, in {line!r}. {_LOCK_IT}")
        else:
            yield from _of_extras(path, project, _extras_of(line), seen)


def _of_extras(path: Path, project: Table, extras: Sequence[str], seen: tuple[str, ...]) -> Iterator[str]:
    known = {name_of(name): entries for name, entries in project.get("optional-dependencies", {}).items()}
    for extra in (each for each in map(name_of, extras) if each not in seen):
        if extra not in known:
            raise InputError(f"{path} has no extra {extra!r} under [project.optional-dependencies].")
        yield from _listed(path, project, known[extra], (*seen, extra))


def _exported(path: Path, settings: Settings) -> str:
    """A lock as requirements, for every platform, without the development groups."""
    if path.name != "uv.lock":
        raise InputError(f"{path} is not a uv.lock. Export a requirements.txt from it.")
    sources = [package.get("source", {}) for package in _read_toml(path, large=True).get("package", [])]
    # pip puts it beside this Python, which a notebook's or a scheduler's PATH may lack.
    if not (uv := shutil.which("uv") or shutil.which("uv", path=sysconfig.get_path("scripts"))):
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


def _read_toml(path: Path, *, large: bool = False) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig") if large else read_text(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _is_tuneline(line: str, folder: Path | None) -> bool:
    """By its name, or as the folder of a clone."""
    if folder:
        return (folder / "src" / "tuneline" / "version.py").exists()
    return bool(re.search(r"(^|egg=)tuneline(?![\w.-])", line, re.IGNORECASE))


def _extras_of(line: str) -> list[str]:
    found = re.search(r"\[([\w, .-]*)\]", line)
    return re.findall(r"[\w.-]+", found[1]) if found else []


def _without_hashes(line: str) -> str:
    return re.sub(r" --hash[= ]\S+", "", line)
