"""What `tuneline doctor` runs in a pod: `python -m tuneline.jobs.kubernetes.probe KEY [--rights]`.

It answers the object at KEY, and prints one line of JSON.
"""

import json
import os
import sys

from tuneline.credentials import NOTIFY
from tuneline.errors import TunelineError
from tuneline.settings import Settings, load_settings
from tuneline.store import Store
from tuneline.version import __version__


def main() -> None:
    key, *flags = sys.argv[1:]
    report: dict[str, object] = {"python": "{}.{}".format(*sys.version_info), "tuneline": __version__}
    report |= {"store": "", "rights": []}
    report["notify"] = bool(os.environ.get(NOTIFY))
    try:
        store = Store.open(load_settings())
        store.put(f"{key}.answer", store.get(key))
    except TunelineError as error:
        report["store"] = str(error)
    if "--rights" in flags:
        from tuneline.cluster.apiserver import Cluster  # A task's pod lacks its libraries.
        from tuneline.cluster.rbac import missing_rights

        try:
            report["rights"] = missing_rights(Cluster(Settings()), "jobs")
        except TunelineError as error:
            report["rights"] = [f"reach the API server ({error})"]
    print(json.dumps(report))


if __name__ == "__main__":
    main()
