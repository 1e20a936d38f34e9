"""Make a pipeline ready for a Kubeflow Pipelines server, refusing what could only stall or fail there."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tuneline.errors import InputError, SetupError
from tuneline.files import warn
from tuneline.jobs.kubernetes.access import send_tuneline
from tuneline.kubeflow.client import uploaded
from tuneline.kubeflow.client.server import Json, Server
from tuneline.kubeflow.compile.compiler import compile_pipeline, is_local, shipped
from tuneline.kubeflow.compile.configuration import step_settings
from tuneline.kubeflow.compile.exit_handler import add_announcer, announces
from tuneline.kubeflow.compile.old_servers import adapt_to_server
from tuneline.kubeflow.compile.parameters import PROGRAMS, prepare
from tuneline.kubeflow.compile.pipeline_spec import Spec
from tuneline.kubeflow.escaping import restore
from tuneline.settings import Settings, check_webhook_for_pods
from tuneline.store import Store

CodeDir = str | os.PathLike[str] | None
Values = Mapping[str, Any] | None


@dataclass(frozen=True)
class Launch:
    """What a run or a recurring run executes. No later upload changes it."""

    pipeline: str
    version: str | None
    fields: Json  # Of the request.


def prepare_launch(
    pipeline: Any,
    version: str | None,
    values: Values,
    server: Server,
    code_dir: CodeDir,
    *,
    recurring: bool = False,
    announced: bool = True,
) -> Launch:
    """A name is an uploaded pipeline's if a version is given, or if it is neither shipped nor a file."""
    if version is None and is_local(pipeline):
        spec, parameters = compile_for_pods(
            pipeline, values, server.settings, code_dir, announced, recurring=recurring
        )
        adapt_to_server(spec, server.version)
        both = {"pipeline_spec": spec.pipeline, "platform_spec": spec.platform}
        fields = {"pipeline_spec": both if spec.platform else spec.pipeline}
        return Launch(spec.name, None, fields | {"runtime_config": {"parameters": parameters}})
    if not isinstance(pipeline, str):
        raise InputError(
            "A version belongs to an uploaded pipeline. Give the name that it has on the server."
        )

    found = uploaded.find_pipeline(server, pipeline, () if version else tuple(shipped()))
    chosen = uploaded.find_version(server, found, uploaded.LATEST if version is None else version)
    parameters = _changes(
        uploaded.spec_of(server, chosen), values or {}, server.settings, code_dir, recurring
    )
    reference = {key: chosen[key] for key in ("pipeline_id", "pipeline_version_id")}
    fields = {"pipeline_version_reference": reference, "runtime_config": {"parameters": parameters}}
    return Launch(pipeline, chosen["display_name"], fields)


def compile_for_pods(
    pipeline: Any,
    values: Values,
    settings: Settings,
    code_dir: CodeDir,
    announced: bool = True,
    **purpose: bool,
) -> tuple[Spec, dict[str, Any]]:
    """The pipeline and its checked parameters. What its pods fetch is in the store when this returns."""
    text = compile_pipeline(pipeline, settings)
    spec = Spec(text)
    if announced:
        check_webhook_for_pods(settings)
        if settings.notify_secret:
            add_announcer(spec, settings)
    require_profile(spec, settings.store)
    parameters = prepare(text, values or {}, settings, code_dir, **purpose)
    if spec.steps():
        send_tuneline(settings, Store.open(settings))
    return spec, parameters


def require_profile(spec: Spec, store: str = "") -> None:
    """Refuse steps that have no store beyond their own pod. `store` is the client's."""
    for container in spec.steps().values():
        own = step_settings(container)
        if "://" not in own.get("store", "") and "store_claim" not in own:
            raise SetupError(
                f"The steps of {spec.name} run in pods, which cannot reach the folder "
                f"{store or Settings().store}. Set store to a bucket, or store_claim to the claim that is "
                "mounted there.",
                reason="StoreNotShared",
            )


def refuse_image(options: Mapping[str, Any], pipeline: Any, version: str | None) -> None:
    if (options.get("image") or options.get("requirements")) and not (version is None and is_local(pipeline)):
        raise InputError(
            "An uploaded version keeps the image and the requirements that it was uploaded with. Leave them "
            "out, or upload the pipeline again with them."
        )


def _changes(
    spec: Spec, values: Mapping[str, Any], profile: Settings, code_dir: CodeDir, recurring: bool
) -> dict[str, Any]:
    """The checked parameters in which a run differs from an uploaded version's defaults."""
    try:
        require_profile(spec)
    except SetupError as error:
        raise SetupError(
            f"{error} Then upload it again: tuneline pipeline upload", reason=error.reason
        ) from None
    if (profile.notify or profile.notify_secret) and not announces(spec):
        warn("That version was uploaded without notify_secret, so its runs tell the webhook nothing.")
    defaults = {name: each.get("defaultValue") for name, each in spec.inputs.items()}
    for name, default in defaults.items():
        if isinstance(default, str):
            spec.inputs[name]["defaultValue"] = restore(default)

    roles = {(use.input, use.name) for use in spec.uses() if use.component and use.input}
    code = {name for name, role in roles if role == "code" and name not in values}
    if code_dir is not None:
        for name in code:
            spec.inputs[name]["defaultValue"] = ""
    elif not any(name in values and role in PROGRAMS for name, role in roles):
        # Whatever folder the command happens to be run in is not the version's code.
        values = {name: defaults[name] or "" for name in code} | dict(values)

    own = next(map(step_settings, spec.steps().values()), {"store": profile.store})
    unset = {"backend": "local", "engine": None, "image": None}
    settings = profile.model_copy(update={name: own.get(name, default) for name, default in unset.items()})
    parameters = prepare(spec.to_yaml(), values, settings, code_dir, recurring=recurring)
    changes = {name: value for name, value in parameters.items() if value != defaults[name]}

    if own["store"] != profile.store:
        said = f"That version keeps its code and results in {own['store']}, not in the store {profile.store}."
        if code & changes.keys() or any(_is_copy(value, profile.store) for value in changes.values()):
            raise SetupError(f"{said} To send it code or data, use that store.", reason="OtherStore")
        warn(said)
    for name, role in roles:
        if recurring and role == "source" and _is_copy((defaults | changes)[name], own["store"]):
            warn(f"{name} is a copy that was made at the upload, so the schedule will never see new data.")
    return changes


def _is_copy(value: Any, store: str) -> bool:
    return str(value).startswith(f"{store}/data/")
