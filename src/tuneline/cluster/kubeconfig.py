"""The kubeconfig files, merged as kubectl merges them. The client library's rules differ."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuneline.errors import SetupError

Entry = dict[str, Any]
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True, repr=False)  # A user's entry holds credentials.
class Context:
    name: str
    namespace: str
    cluster: Entry
    user: Entry


class Kubeconfig:
    """The first file to give a name, or a current context, wins. Missing and empty files are passed over."""

    def __init__(self) -> None:
        self.files = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
        self.exists = False
        self.current = ""
        self.contexts: dict[str, Entry] = {}
        self._clusters: dict[str, Entry] = {}
        self._users: dict[str, Entry] = {}
        for file in filter(None, self.files.split(os.pathsep)):
            path = Path(os.path.expanduser(file)).absolute()
            try:
                self._add(_document(path), path.parent)
            except FileNotFoundError:
                continue
            except (OSError, ValueError) as error:
                raise unreadable(file, error) from None
            except (AttributeError, KeyError, TypeError):
                raise unreadable(file, "it is not laid out as a kubeconfig") from None

    def context(self, name: str) -> Context:
        entry = self.contexts[name]
        cluster = self._clusters.get(str(entry.get("cluster")), {})
        if not cluster.get("server"):
            raise unreadable(self.files, f"the context {name!r} names no cluster that has a server")
        user = self._users.get(str(entry.get("user")), {})
        return Context(name, str(entry.get("namespace", "default")), cluster, user)

    def _add(self, document: Entry, folder: Path) -> None:
        self.exists = True
        self.current = self.current or str(document.get("current-context") or "")
        for kind, known in (("context", self.contexts), ("cluster", self._clusters), ("user", self._users)):
            listed = document.get(f"{kind}s") or []
            names = [str(each["name"]) for each in listed]
            for name, each in zip(names, listed, strict=True):
                if names.count(name) > 1:
                    raise ValueError(f"it has two {kind}s named {name!r}")
                known.setdefault(name, _resolved(each.get(kind) or {}, folder))


def unreadable(files: str, cause: object) -> SetupError:
    # Only the first line: a YAML error goes on to quote the file, which holds credentials.
    first = str(cause).partition("\n")[0]
    return SetupError(f"Cannot load {files}: {first}. Check it with: kubectl config view", reason="NoCluster")


def _document(path: Path) -> Any:
    data = path.read_bytes()
    with suppress(ValueError):
        return json.loads(data) or {}  # YAML would refuse its tabs.
    import yaml

    try:
        return next(yaml.safe_load_all(data), None) or {}
    except yaml.YAMLError as error:
        raise ValueError(error) from None


def _resolved(entry: Entry, folder: Path) -> Entry:
    """Without empty fields, and with paths that no longer depend on the file that gave them."""
    entry = {key: value for key, value in entry.items() if value not in (None, "")}
    entry |= {key: str(folder / entry[key]) for key in _PATHS if key in entry}
    if "exec" in entry and os.sep in entry["exec"]["command"]:
        entry["exec"] = entry["exec"] | {"command": str(folder / entry["exec"]["command"])}
    return entry
