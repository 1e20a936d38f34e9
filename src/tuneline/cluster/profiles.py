"""Writing a profile into `tuneline.toml`, keeping the rest of the file as its author left it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from tuneline.cluster.connection import current
from tuneline.cluster.rbac import features_of, rbac_manifests, step_accounts
from tuneline.cluster.resources import Object
from tuneline.errors import InputError
from tuneline.settings import CONFIG_FILE, Settings, checked, find_config, refuse_password
from tuneline.text import read_text


def write_profile(
    name: str | None, given: Mapping[str, Any], *, default: bool = False
) -> tuple[Path, Settings]:
    """Create a profile, or change the given settings of one. A cluster profile names its context."""
    path = find_config() or Path(CONFIG_FILE).absolute()
    try:
        document = tomlkit.parse(read_text(path) if path.exists() else "")
        name = name or os.environ.get("TUNELINE_PROFILE") or document.get("default_profile", "default")
        profile = document.setdefault("profiles", tomlkit.table(is_super_table=True)).setdefault(name, {})
        shared = {key: value for key, value in document.unwrap().items() if key in Settings.model_fields}
        known = shared | profile.unwrap()
    except (TOMLKitError, AttributeError) as error:
        raise InputError(f"{path} is not a valid {CONFIG_FILE}: {error}. Mend it, or remove it.") from None

    values = {"backend": profile.get("backend", "kubernetes")}
    values |= {key: value for key, value in given.items() if value is not None}
    for key, value in values.items():
        refuse_password(str(value), f"The setting {key}")
    if values["backend"] == "kubernetes":
        chosen = known | values
        values |= {key: value for key, value in current(chosen.get("context")).items() if key not in chosen}
    settings = checked(Settings, known | values, "setting")

    profile.update(values)
    if default:
        document["default_profile"] = name
    draft = path.with_name(f".{path.name}.partial")
    draft.write_text(tomlkit.dumps(document), encoding="utf-8")
    os.replace(draft, path.resolve())
    return path, settings


def profile_rbac(settings: Settings, users: Sequence[str] = (), multi_host: bool = True) -> list[Object]:
    """The objects that give a profile its rights; none for a local one."""
    if settings.backend == "local":
        return []
    features = [each for each in features_of(settings) if multi_host or each != "multi-host"]
    namespace = settings.namespace or current(settings.context)["namespace"]
    return rbac_manifests(
        namespace,
        settings.driver_service_account,
        features=features,
        users=users,
        accounts=step_accounts(settings, namespace),
    )
