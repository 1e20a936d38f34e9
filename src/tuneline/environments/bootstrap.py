"""A pod's first program, which travels in a variable. It fetches tuneline, unless the image will do.

A bucket is read with obstore, which comes from ConfigMaps, or until they exist from the package index.
Any Python 3 can read this file, so that an old one can say what is wrong with it.
"""

import glob
import importlib.util
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from typing import Any
from urllib.parse import quote, urlsplit

ROOT = os.path.join(os.environ.get("TMPDIR", "/tmp"), "tuneline-environment")
SOURCE = ROOT + "/tuneline-packages"
READER = ROOT + "/reader"
MOUNTS = "/var/run/tuneline"
STORE_LOST = 75  # As a runner's.
UNFIT = 78  # EX_CONFIG: another pod would fare no better.


class Unfit(Exception):
    pass


def mounted(name: str) -> "dict[str, str]":
    paths = glob.glob(f"{MOUNTS}/{name}/*")
    return {os.path.basename(path): os.fsdecode(read(path)) for path in paths}


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def index_url() -> str:
    url, login = os.environ.get("TUNELINE_PACKAGE_INDEX", ""), mounted("index-login")
    user = ":".join(quote(login.get(key, "").strip(), safe="") for key in ("username", "password"))
    return url.replace("://", "://" + user + "@", 1) if login else url


def pip(folder: str, wanted: "list[str]") -> None:
    """Install with the image's pip, or the one that is bundled with its Python."""
    env = dict(os.environ, PIP_USER="0", PIP_REQUIRE_VIRTUALENV="0", PIP_CONSTRAINT="", PIP_NO_INPUT="1")
    if index_url():
        env["PIP_INDEX_URL"] = index_url()
    if index_url().startswith("http:"):
        env["PIP_TRUSTED_HOST"] = urlsplit(index_url()).hostname or ""
    bundled = glob.glob(os.path.dirname(os.__file__) + "/ensurepip/_bundled/pip-*.whl")
    if not importlib.util.find_spec("pip"):
        if not bundled:
            raise Unfit("The image's Python has neither pip nor ensurepip. Use an image that has one.")
        env["PYTHONPATH"] = bundled[0]
    flags = ["--quiet", "--no-deps", "--no-compile", "--no-cache-dir", "--disable-pip-version-check"]
    command = [sys.executable, "-m", "pip", "install", "--only-binary=:all:", "--target", folder]
    done = subprocess.run(command + flags + wanted, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        said = done.stdout.decode(errors="replace").strip()[-1200:]
        raise Unfit(f"{said}\nPods cannot get {', '.join(wanted)}. Check package_index and its Secret.")


def platform() -> str:
    return os.uname().machine + ("-musl" if glob.glob("/lib/ld-musl-*") else "")


def get_reader(wanted: "list[str]") -> bool:
    """Returns whether the index had to be asked. `wanted` starts with obstore."""
    record = wanted[0].replace("==", "-") + ".dist-info"
    if any(os.path.isdir(f"{entry}/{record}") for entry in sys.path) and importlib.util.find_spec("certifi"):
        return False
    parts = sorted(glob.glob(MOUNTS + "/reader/**/part-*", recursive=True), key=os.path.basename)
    try:
        with zipfile.ZipFile(io.BytesIO(b"".join(map(read, parts)))) as archive:
            if archive.comment.decode() == platform():
                archive.extractall(READER)
                return False
    except Exception:  # The parts are absent, or not all there yet.
        shutil.rmtree(READER, ignore_errors=True)
    pip(READER, wanted)
    return True


def get_from_bucket(url: str, key: str) -> bytes:
    import certifi
    import obstore.store

    endpoint, region = (os.environ.get("TUNELINE_STORE_" + name) for name in ("ENDPOINT", "REGION"))
    bundle = os.environ.get("AWS_CA_BUNDLE", "")
    authorities = read(bundle if os.path.isfile(bundle) else certifi.where())  # A slim image may have none.
    config: Any = {"client_options": {"allow_http": True, "root_certificate": authorities}}
    if endpoint:
        config["base_url" if url.startswith("gs:") else "endpoint"] = endpoint
    if region and url.startswith("s3:"):
        config["region"] = region
    return bytes(obstore.store.from_url(url, **config).get(key).bytes())


def start(recipe: "dict[str, Any]") -> None:
    env, store = dict(os.environ), os.environ["TUNELINE_STORE"]
    needed = ["tuneline", *recipe["extras"]] + ["kfp"] * (recipe["role"] == "step")
    found = map(importlib.util.find_spec, needed)
    if all(each and each.origin for each in found) and "TUNELINE_REQUIREMENTS" not in env:
        os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
    if sys.hexversion < 0x030B0000:
        raise Unfit(f"The image has Python {sys.version.split()[0]}. Use one with 3.11 or newer.")

    shutil.rmtree(ROOT, ignore_errors=True)
    sys.path[:] = [SOURCE, READER, *filter(None, sys.path)]
    os.makedirs(SOURCE)
    os.environ.update({**mounted("store-secret"), **env})  # A pipeline step gets it as files.
    asked_index = "://" in store and get_reader(recipe["reader"])
    importlib.invalidate_caches()
    key = recipe["source"]
    try:
        archive = get_from_bucket(store, key) if "://" in store else read(f"{store}/{key}")
    except ImportError as error:
        raise Unfit(f"The image cannot load obstore: {error}. Use one that can run wheels.") from None
    except FileNotFoundError:
        raise Unfit(f"{store}/{key} is missing. tuneline stores it when it submits or uploads.") from None
    zipfile.ZipFile(io.BytesIO(archive)).extractall(SOURCE)
    sys.path_importer_cache.clear()
    importlib.import_module("tuneline.environments.assembly").enter(recipe, env, asked_index)


def main() -> int:
    """It returns only if the pod's command could not be started."""
    del os.environ["TUNELINE_BOOTSTRAP"]
    recipe = json.loads(os.environ.pop("TUNELINE_RECIPE"))
    try:
        start(recipe)
    except Exception as error:
        if type(error).__name__ == "Unfit":  # The fetched copy of this file has a class of its own.
            print(error, file=sys.stderr)
            return UNFIT
        cause = " ".join(str(error).partition("Debug source")[0].split())[:400]
        fix = "Check the pod's disk, store_region, and store_secret or the pod's identity."
        print(f"Cannot fetch the environment ({type(error).__name__}): {cause}. {fix}", file=sys.stderr)
    return STORE_LOST if recipe["role"] == "task" else 1


if __name__ == "__main__":
    sys.exit(main())
