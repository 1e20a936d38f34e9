"""Where work runs: an argument, then `TUNELINE_*`, then the profile in `tuneline.toml`, then the default."""

import glob
import json
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, Unpack, cast
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from tuneline import pod_settings as pods
from tuneline.arguments import type_checked
from tuneline.bucket_urls import may_hold_password, with_account
from tuneline.credentials import NOTIFY, holds_credential, masked, without_credentials
from tuneline.errors import InputError, did_you_mean
from tuneline.files import warn_once
from tuneline.options import Backend, EngineName, ProfileKeys, Provider, TrackerName, parse
from tuneline.pod_patches import merged
from tuneline.text import pasted_character, read_text

CONFIG_FILE = "tuneline.toml"
_BACKSLASH = "In TOML, put text that has a backslash in single quotes."
# The profile has what the cluster demands of every pod, so a call adds to it.
_ADDED = ("node_selector", "tolerations", "labels", "annotations", "image_pull_secrets", "pod")
_JSON = {"rates": '{"gpu-l4": 0.7}', "tolerations": '["sku=gpu:NoSchedule"]', "image_pull_secrets": '["hub"]'}
M = TypeVar("M", bound=BaseModel)


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def _as_list(value: object) -> object:
    entries = value if isinstance(value, list | tuple) else [value]
    return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in entries]


def is_requirements_file(entry: str) -> bool:
    return bool(re.fullmatch(r"(?!-|.*://).*\.(txt|in|toml|lock)", entry, re.IGNORECASE))


# Text counts, since that is what a variable holds.
_Number = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_not_a_switch)]


class Settings(BaseModel):
    """A resolved profile. Its dump holds no credential, so that may be stored and sent to pods."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    backend: Backend = "local"
    engine: EngineName | None = None

    store: str = ".tuneline"
    store_endpoint: str | None = None
    store_pod_endpoint: str | None = None
    store_region: str | None = None
    store_secret: str | None = None
    store_claim: str | None = None
    checkpoint_claim: str | None = None

    context: str | None = None
    namespace: str | None = None
    image: str | None = None
    requirements: Annotated[list[str], BeforeValidator(_as_list)] = []
    package_index: str | None = None
    package_index_secret: str | None = None
    provider: Provider = "gke"
    check_accelerator: bool = True
    queue: str | None = None
    service_account: str | None = None
    driver_service_account: str = "tuneline"

    node_selector: Annotated[dict[str, str], BeforeValidator(pods.read_selector)] = {}
    tolerations: Annotated[list[dict[str, Any]], BeforeValidator(pods.read_tolerations)] = []
    labels: Annotated[dict[str, str], BeforeValidator(pods.read_labels)] = {}
    annotations: Annotated[dict[str, str], BeforeValidator(pods.read_annotations)] = {}
    image_pull_secrets: Annotated[list[str], BeforeValidator(pods.read_names)] = []
    priority_class: Annotated[str | None, BeforeValidator(lambda name: name and pods.read_name(name))] = None
    disk: Annotated[str | None, BeforeValidator(lambda size: size and pods.read_disk(size))] = None
    run_as_user: Annotated[int | Literal["assigned"] | None, BeforeValidator(pods.read_user)] = None
    pod: Annotated[dict[str, Any], BeforeValidator(pods.read_patch)] = {}

    poll_interval: _Number = Field(default=10.0, gt=0)

    kfp_host: str | None = None
    kfp_namespace: str | None = None
    kfp_timezone: str = "UTC"
    dashboard: str | None = None
    rates: dict[str, _Number] = {}
    env_file: str | None = None

    trackers: Annotated[list[TrackerName], BeforeValidator(_as_list)] = []
    notify_secret: str | None = None

    notify: str | None = Field(default=None, exclude=True, repr=False)  # A credential.
    include: list[str] = Field(default=[], exclude=True)  # Paths on this machine, so it is not sent on.

    @property
    def default_engine(self) -> EngineName:
        return self.engine or ("katib" if self.backend == "kubernetes" else "embedded")

    def to_env(self) -> dict[str, str]:
        """The `TUNELINE_*` variables that give another process these settings."""
        return {
            f"TUNELINE_{name.upper()}": value if isinstance(value, str) else json.dumps(value, sort_keys=True)
            for name, value in self.model_dump(exclude_defaults=True).items()
        }

    def private_env(self) -> dict[str, str]:
        """What `to_env` leaves out, for a process on this machine only."""
        return {NOTIFY: self.notify} if self.notify else {}


@type_checked
def load_settings(profile: str | None = None, **given: Unpack[ProfileKeys]) -> Settings:
    """Resolve the settings. A folder store comes back as an absolute path."""
    config = find_config()
    values = _profile(config, profile or os.environ.get("TUNELINE_PROFILE"))
    variables, called = _environment(), {name: value for name, value in given.items() if value is not None}
    explicit: dict[str, Any] = variables | called
    explicit |= {name: os.fspath(value) for name, value in explicit.items() if isinstance(value, os.PathLike)}
    if "include" in explicit:
        explicit["include"] = parse(ProfileKeys, {"include": explicit["include"]})["include"]
    settings = checked(Settings, values | explicit | _added(values, variables, called), "setting")
    for name, value in settings:
        if name == "notify":
            _check_webhook(value, in_profile=name in values)
        elif isinstance(value, str):
            refuse_password(value, f"The setting {name}")
            _check_text(name, value)
        elif name in (*_ADDED, "requirements") and holds_credential(value):
            raise InputError(
                f"The setting {name} holds what looks like a credential, which would be stored. "
                "Put it in a Secret, and name that instead.",
                reason="Credential",
            )

    def absolute(name: str, path: str) -> str:
        base = config.parent if config and name not in explicit else Path.cwd()
        return os.path.abspath(base / os.path.expanduser(path))

    if settings.env_file:
        settings = settings.model_copy(update={"env_file": absolute("env_file", settings.env_file)})
    if settings.package_index and not settings.package_index.startswith(("https://", "http://")):
        raise InputError(f"package_index is {settings.package_index!r}. Give a URL: https://HOST/simple")
    if settings.package_index_secret and not settings.package_index:
        raise InputError("package_index_secret is set, but no package_index. Give the mirror's URL too.")
    wanted = []
    for entry in settings.requirements:
        _check_text("requirements", entry)
        wanted.append(absolute("requirements", entry) if is_requirements_file(entry) else entry)
    settings = settings.model_copy(update={"requirements": wanted})
    store = with_account(settings.store)
    if not store.strip():
        raise InputError("The setting store is empty. Give a folder or a bucket URL, or leave it out.")
    if store.startswith("file://"):
        store = unquote(urlsplit(store).path)
    if "://" not in store:
        store = absolute("store", store)
    return settings.model_copy(update={"store": store.rstrip("/") or "/"})


def _added(*layers: dict[str, Any]) -> dict[str, Any]:
    total: dict[str, Any] = {}
    for layer in layers:
        given = {name: layer[name] for name in _ADDED if name in layer}
        total = merged(total, checked(Settings, given, "setting").model_dump(include=set(given)))
    return total


def find_config() -> Path | None:
    """The file that `TUNELINE_CONFIG` names, or the nearest `tuneline.toml` at or above this folder."""
    if named := os.environ.get("TUNELINE_CONFIG"):
        return Path(named).absolute()
    candidates = (folder / CONFIG_FILE for folder in (Path.cwd(), *Path.cwd().parents))
    return next((path for path in candidates if path.is_file()), None)


def checked(model: type[M], values: dict[str, Any], noun: str) -> M:
    """Build a model from a user's values, reporting every mistake at once."""
    faults = [
        f"Unknown {noun} {name!r}.{did_you_mean(name, model.model_fields)}"
        for name in values
        if name not in model.model_fields
    ]
    try:
        built = model.model_validate(values)
    except ValidationError as error:
        faults += [
            f"The {noun} {'.'.join(map(str, fault['loc']))} is {without_credentials(fault['input'])!r}: "
            f"{fault['msg'].removeprefix('Value error, ')}{'' if fault['msg'][-1] in '.?' else '.'}"
            for fault in error.errors()
        ]
    if faults:
        raise InputError(masked("\n".join(faults)))
    return built


def _profile(config: Path | None, name: str | None) -> dict[str, Any]:
    document = _read_toml(config) if config else {}
    profiles, default = document.pop("profiles", {}), document.pop("default_profile", None)
    if not isinstance(profiles, dict) or not all(isinstance(table, dict) for table in profiles.values()):
        raise InputError(f"{config}: write each profile as a table, under a line such as [profiles.gke].")
    name = name or default
    if name is not None and str(name) not in profiles:
        known = f"{config} has: {', '.join(profiles) or 'none'}" if config else f"There is no {CONFIG_FILE}"
        fix = did_you_mean(str(name).lower(), profiles) or " Write one with: tuneline init"
        raise InputError(f"No profile is named {name!r}. {known}.{fix}")
    values: dict[str, Any] = document | profiles.get(str(name or "default"), {})
    try:
        if config and "include" in values:
            entries = parse(ProfileKeys, {"include": values["include"]})["include"]
            values["include"] = [_beside(config, entry) for entry in cast(list[str], entries)]
        checked(Settings, values, "setting")
    except InputError as error:
        raise InputError(f"{config}: {error}") from None
    return values


def _beside(config: Path, entry: str) -> str:
    """A profile's path or pattern, which is relative to its file, as an absolute one."""
    pattern = os.path.expanduser(entry.removeprefix("!"))
    folder = str(config.parent) if (config.parent / pattern).exists() else glob.escape(str(config.parent))
    return "!" * entry.startswith("!") + os.path.join(folder, pattern)


def _read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        fix = 'Write name = "text", and start a comment with #.'
        if character := pasted_character(line):
            fix = f"Replace the {character}."
        elif line.lstrip().startswith("```"):
            fix = "Remove the ``` lines around it."
        elif "\\" in line:
            fix = _BACKSLASH
        elif str(error).startswith(("Cannot overwrite", "Cannot declare")):
            fix = "Give each setting and each table once."
        raise InputError(f"{path} is not valid TOML: {error}. {fix}") from None


def _environment() -> dict[str, Any]:
    values: dict[str, Any] = {
        name: value for name in Settings.model_fields if (value := os.environ.get(f"TUNELINE_{name.upper()}"))
    }
    lists = [name for name in ("requirements", "trackers") if values.get(name, "").startswith("[")]
    for name in values.keys() & {*_JSON, *_ADDED, *lists}:
        try:
            values[name] = json.loads(values[name])
        except ValueError:
            example = _JSON.get(name, '["name"]' if name in lists else '{"name": "value"}')
            raise InputError(f"TUNELINE_{name.upper()} must be JSON, such as {example}.") from None
    return values


def _check_text(name: str, value: str) -> None:
    if re.search(r"[\x00-\x1f]", value):
        raise InputError(f"The setting {name} is {value!r}, which has a control character. {_BACKSLASH}")
    # A folder may have any name, so these are not refused.
    if odd := pasted_character(value) or (value != value.strip() and "space at one end"):
        warn_once(f"The setting {name} is {value!r}, with a {odd}. If unmeant, retype it.")


def _check_webhook(url: str | None, *, in_profile: bool) -> None:
    """No message shows the URL."""
    if in_profile:
        raise InputError(
            f"{CONFIG_FILE} sets notify, but a webhook's URL is a credential. Take it out, and export it as "
            f"{NOTIFY}; for a cluster, name a Secret that has it in notify_secret.",
            reason="Credential",
        )
    if url and not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d+)?([/?][!-~]*)?", url, re.ASCII):
        raise InputError(
            f"{NOTIFY} is not a webhook's URL. Give one that starts with https://, and has no space, user or "
            "password. A Secret's name goes in notify_secret."
        )


def check_webhook_for_pods(settings: Settings) -> None:
    if settings.notify and not settings.notify_secret:
        raise InputError(
            f"{NOTIFY} cannot reach a cluster's pods without being stored. Make a Secret of it with: kubectl "
            f'create secret generic webhook --from-literal={NOTIFY}="${NOTIFY}"\n'
            'Then set notify_secret = "webhook" in the profile. Or unset the variable, to be told nothing.',
            reason="Unsupported",
        )


def refuse_password(url: str, what: str) -> None:
    if may_hold_password(url):
        raise InputError(
            f"{what} has a user, a password or a query in its URL, which would be stored. "
            "Pass credentials in the environment or in a Secret."
        )
