"""A folder or a bucket, behind the few operations that all of them make atomic."""

import builtins
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import IO, Any, ParamSpec, Self, TypeVar

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import LocalStore, from_url
from retrying import retry

from tuneline.errors import InputError, NotFound, StoreError
from tuneline.settings import Settings
from tuneline.text import redact

P = ParamSpec("P")
R = TypeVar("R")

_PATIENCE_MS = 5 * 60 * 1000
_CHUNK = 8 << 20
_SCHEMES = ("s3", "gs", "az", "abfs", "abfss")
_RETRIES = {"max_retries": 8, "retry_timeout": timedelta(seconds=60)}
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


def is_safe_name(name: object) -> bool:
    return isinstance(name, str) and bool(_NAME.fullmatch(name))


def safe_name(name: str, what: str = "id") -> str:
    """Return a name that is one harmless segment of a key, or refuse it."""
    if not is_safe_name(name):
        raise InputError(
            f"{name!r} is not a valid {what}. Use up to 128 letters, digits, '.', '_' and '-', "
            "starting with a letter or a digit."
        )
    return name


class Store:
    """Keys are relative and `/`-separated. A write is whole or absent; a missing key raises `NotFound`."""

    def __init__(self, url: str, *, endpoint: str | None = None, region: str | None = None) -> None:
        self.url = url.rstrip("/")
        self.folder = None if "://" in url else Path(url).absolute()
        self.endpoint, self.region = endpoint, region
        self._root = "" if self.folder is None else f"{self.folder.resolve().as_posix().strip('/')}/"
        with self._errors("open", ""):
            # Rooted at "/" so that reading a store that does not exist yet creates nothing.
            self._objects = LocalStore() if self.folder else _bucket(self.url, endpoint, region)

    @classmethod
    def open(cls, settings: Settings) -> Self:
        return cls(settings.store, endpoint=settings.store_endpoint, region=settings.store_region)

    def uri(self, key: str) -> str:
        return f"{self.url}/{key}"

    def local_path(self, key: str) -> Path:
        """Where a key is in a folder store."""
        return Path("/", self._path(key))

    def make_folders(self, *folders: Path) -> None:
        """Make the folders that a task writes to, in a folder store or beside a bucket."""
        with self._errors("write", ""):
            for folder in folders:
                folder.mkdir(parents=True, exist_ok=True)

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        """Read a small object, or the bytes from `span[0]` up to `span[1]` of a large one."""
        with self._errors("read", key):
            if span:
                return bytes(obstore.get_range(self._objects, self._path(key), start=span[0], end=span[1]))
            return bytes(obstore.get(self._objects, self._path(key)).bytes())

    def exists(self, key: str) -> bool:
        try:
            with self._errors("read", key):
                obstore.head(self._objects, self._path(key))
        except NotFound:
            return False
        return True

    def put(self, key: str, data: bytes | Path | IO[bytes]) -> None:
        with self._errors("write", key):
            if not isinstance(data, bytes | Path):
                data.seek(0)
            obstore.put(self._objects, self._path(key), data, chunk_size=_CHUNK, max_concurrency=4)

    def create(self, key: str, data: bytes) -> bool:
        """Write unless the key exists. Of several writers of different bytes, exactly one gets True."""
        with self._errors("write", key):
            try:
                obstore.put(self._objects, self._path(key), data, mode="create")
            except (AlreadyExistsError, PreconditionError):
                # A retry after a lost reply meets our own write.
                return self.get(key) == data
        return True

    def list(self, prefix: str) -> builtins.list[str]:
        """Every key below a prefix, sorted."""
        with self._errors("list", prefix):
            pages = obstore.list(self._objects, self._path(prefix), chunk_size=1000)
            return sorted(item["path"].removeprefix(self._root) for page in pages for item in page)

    def versions(self, key: str) -> builtins.list[tuple[str, int, str | None]]:
        """The name, size and ETag of the object at a key, or of each one below it."""
        with self._errors("list", key):
            found = obstore.list(self._objects, self._path(key)).collect()
            found = found or [obstore.head(self._objects, self._path(key))]
        return sorted((item["path"], item["size"], item["e_tag"]) for item in found)

    def children(self, prefix: str) -> builtins.list[str]:
        """The names of the folders directly below a prefix, sorted."""
        with self._errors("list", prefix):
            found = obstore.list_with_delimiter(self._objects, self._path(prefix))
        return sorted(path.rstrip("/").rpartition("/")[2] for path in found["common_prefixes"])

    def delete(self, key: str) -> None:
        """Delete one object, if it is there."""
        try:
            with self._errors("delete", key):
                obstore.delete(self._objects, self._path(key))
        except NotFound:
            pass

    def delete_tree(self, prefix: str) -> None:
        """Delete everything below a prefix. Links are removed, not followed."""
        path = self._path(prefix)
        with self._errors("delete", prefix):
            if self.folder is None:
                obstore.delete(self._objects, self.list(prefix))
            elif os.path.islink(f"/{path}"):
                os.unlink(f"/{path}")
            elif os.path.isdir(f"/{path}"):
                shutil.rmtree(f"/{path}")

    def download(self, key: str, target: Path) -> None:
        """Stream one object to a file, which appears only when it is whole."""
        with self._errors("download", key):
            chunks = obstore.get(self._objects, self._path(key)).stream(min_chunk_size=_CHUNK)
            target.parent.mkdir(parents=True, exist_ok=True)
            partial = target.with_name(f".{os.urandom(8).hex()}.partial")
            with partial.open("wb") as file:
                file.writelines(chunks)
            partial.replace(target)

    def download_tree(self, prefix: str, target: Path) -> None:
        target.mkdir(parents=True, exist_ok=True)
        for key in self.list(prefix):
            self.download(key, target / key.removeprefix(prefix).lstrip("/"))

    def upload_tree(self, source: Path, prefix: str) -> None:
        for path in sorted(source.rglob("*")):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(source).as_posix()}", path)

    def _path(self, key: str) -> str:
        if key and not {"", ".", ".."}.isdisjoint(key.split("/")):
            raise InputError(f"{key!r} would lead outside the store.")
        return self._root + key

    @contextmanager
    def _errors(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            if isinstance(error, FileNotFoundError) and verb != "write" and "NoSuchBucket" not in str(error):
                raise NotFound(f"{self.uri(key)} does not exist.") from None
            cause = redact(str(error).partition("\n\nDebug source")[0].strip())[:400]
            fix = "its free space and permissions" if self.folder else "the bucket, endpoint and credentials"
            raise StoreError(f"Cannot {verb} {self.uri(key)}: {cause}. Check {fix}.") from None


def _patiently(method: Callable[P, R]) -> Callable[P, R]:
    def is_outage(error: Exception) -> bool:
        return isinstance(error, StoreError)

    waits = {"wait_exponential_multiplier": 50, "wait_exponential_max": 5000, "stop_max_delay": _PATIENCE_MS}
    patient: Callable[P, R] = retry(retry_on_exception=is_outage, **waits)(method)
    return patient


class PatientStore(Store):
    """Sits out a full disk or an outage, for drivers and runners, which have work to lose."""

    get = _patiently(Store.get)
    exists = _patiently(Store.exists)
    put = _patiently(Store.put)
    create = _patiently(Store.create)
    list = _patiently(Store.list)
    delete = _patiently(Store.delete)
    download = _patiently(Store.download)
    make_folders = _patiently(Store.make_folders)

    @classmethod
    def from_env(cls) -> Self:
        """Open the store that the backend named. A store that cannot be read at all fails at once."""
        url = os.environ["TUNELINE_STORE"]
        address = {name: os.environ.get(f"TUNELINE_STORE_{name.upper()}") for name in ("endpoint", "region")}
        store = cls(url, **address)
        Store.exists(store, "runs/.probe")
        return store


def _bucket(url: str, endpoint: str | None, region: str | None) -> Any:
    import ssl

    import certifi

    scheme = url.partition("://")[0]
    if scheme not in _SCHEMES:
        raise InputError(f"{url} cannot be a store. Give a folder, or an s3://, gs:// or az:// URL.")
    config: dict[str, Any] = {"retry_config": _RETRIES}
    if endpoint:
        config["base_url" if scheme == "gs" else "endpoint"] = endpoint
    address = endpoint or os.environ.get("AWS_ENDPOINT_URL", "")
    # The default limit of 30 s covers a whole download, which a large dataset outlasts.
    config["client_options"] = {
        "allow_http": address.startswith("http://"),
        "timeout": "1h",
        "read_timeout": "60s",
    }
    if not ssl.get_default_verify_paths().cafile:  # A slim image has no certificates, and obstore needs some.
        config["client_options"]["root_certificate"] = Path(certifi.where()).read_bytes()
    if region and scheme == "s3":
        config["region"] = region
    return from_url(url, **config)
