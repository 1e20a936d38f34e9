"""The pipelines that a server keeps, and their versions."""

import re
from collections.abc import Iterator

import yaml

from tuneline.errors import NotFound, did_you_mean
from tuneline.kubeflow.client.server import Json, Server
from tuneline.kubeflow.compile.pipeline_spec import Spec

LATEST = "latest"
# Numbered, because names are unique and going back to older content needs a new version.
_VERSION = re.compile(r"v([0-9]+)-[0-9a-f]{12}")


def pipelines(server: Server, name: str | None = None) -> Iterator[Json]:
    """Those of the user's namespace, and then those that a multi-user server shares with everyone."""
    method = server.api.pipelines.pipeline_service_list_pipelines
    for scope in (server.scope, {}) if server.scope else ({},):
        yield from server.rows(method, "pipelines", {"display_name": name} if name else None, **scope)


def find_pipeline(server: Server, name: str, also_known: tuple[str, ...] = ()) -> Json:
    if found := next(pipelines(server, name), None):
        return found
    hint = did_you_mean(name, [*(row["display_name"] for row in pipelines(server)), *also_known])
    raise NotFound(f"No pipeline {name!r} is on {server.host}.{hint} See them with: tuneline pipeline list")


def versions(server: Server, pipeline_id: str) -> Iterator[Json]:
    """Newest first, but KFP keeps time in whole seconds, so those of one second come in any order."""
    method = server.api.pipelines.pipeline_service_list_pipeline_versions
    return server.rows(
        method, "pipeline_versions", pipeline_id=pipeline_id, sort_by="created_at desc", page_size=5
    )


def newest(server: Server, pipeline_id: str) -> tuple[Json | None, int]:
    """The newest version, and the highest number in use. Pages are read only as far back as needed."""
    seen: list[Json] = []
    for row in versions(server, pipeline_id):
        if any(map(number, seen)) and row["created_at"] != seen[-1]["created_at"]:
            break
        seen.append(row)
    return max(seen, key=age_order, default=None), max(map(number, seen), default=0)


def find_version(server: Server, pipeline: Json, wanted: str) -> Json:
    """`wanted` is a version's name, its id, its number as in `v3`, or `latest`."""
    if wanted == LATEST:
        found = newest(server, pipeline["pipeline_id"])[0]
    else:
        rows = list(versions(server, pipeline["pipeline_id"]))
        named = (row for row in rows if wanted in (row["display_name"], row["pipeline_version_id"]))
        numbered = (row for row in rows if number(row) and wanted.removeprefix("v") == str(number(row)))
        found = next(named, None) or next(numbered, None)
    if not found:
        name = pipeline["display_name"]
        raise NotFound(f"{name} has no version {wanted!r}. See them with: tuneline pipeline list {name}")
    return found


def documents(server: Server, reference: Json) -> Json:
    """What the API holds as the `pipeline_spec` of a version."""
    method = server.api.pipelines.pipeline_service_get_pipeline_version
    version = server.call(method, reference["pipeline_id"], reference["pipeline_version_id"])
    return dict(version.get("pipeline_spec", {}))


def spec_of(server: Server, version: Json) -> Spec:
    sent = documents(server, version)
    parts = [sent["pipeline_spec"], sent.get("platform_spec")] if "pipeline_spec" in sent else [sent]
    return Spec(yaml.safe_dump_all(parts), f"The version {version['display_name']}")


def number(version: Json) -> int:
    """The number in a version's name; 0 if tuneline did not name it."""
    match = _VERSION.fullmatch(version["display_name"])
    return int(match[1]) if match else 0


def age_order(version: Json) -> tuple[str, int]:
    return version["created_at"], number(version)
