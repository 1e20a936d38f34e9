"""The `sitecustomize` of a pod that brought tuneline along. It gives each Python process its path.

The requirements come before the image's packages. tuneline's libraries come first in its own processes, and
last in the user's, who therefore get the image's version of whatever the image has.
"""

import importlib
import os
import site
import sys

REQUIRED, LIBRARIES = (f"{sys.implementation.cache_tag}/{name}-packages" for name in ("required", "own"))


def _is_tunelines_own() -> bool:
    before = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]
    module = before[-1] if before[-2:-1] == ["-m"] else ""
    own = module.partition(".")[0] == "tuneline" or module == "kfp.dsl.executor_main"
    return own and not module.startswith("tuneline.runtime.child.")


def _is_standard(entry: str) -> bool:
    standard = os.path.dirname(os.__file__)
    return entry.endswith(".zip") or entry in (standard, f"{standard}/lib-dynload")


def _extend_path(here: str) -> None:
    root, place = os.path.dirname(here), sys.path.index(here)
    sys.path.remove(here)
    source, required, libraries = (f"{root}/{name}" for name in ("tuneline-packages", REQUIRED, LIBRARIES))
    if not os.path.isdir(libraries):
        return  # Another of the image's Pythons, which they were not built for.
    while place < len(sys.path) and _is_standard(sys.path[place]):
        place += 1
    sys.path[place:place] = [source, libraries, required] if _is_tunelines_own() else [source, required]
    site.addsitedir(required)
    site.addsitedir(libraries)


def _load_the_images_own() -> None:
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize":
    _extend_path(os.path.dirname(__file__))
    _load_the_images_own()
