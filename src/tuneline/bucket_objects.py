"""The objects of a bucket, which are on several disks once a write has returned."""

import os
import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import IO, Any

import obstore
from obstore.exceptions import AlreadyExistsError, PreconditionError
from obstore.store import from_url

from tuneline.errors import InputError

_CHUNK = 8 << 20
_SCHEMES = ("s3", "gs", "az", "abfs", "abfss")
_RETRIES = {"max_retries": 8, "retry_timeout": timedelta(seconds=60)}
_EMPTY = ".tuneline-empty"  # A bucket has no folders, so an empty one is kept as an object of this name.
_UNFIT = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


class BucketObjects:
    """Raises obstore's errors, and `FileNotFoundError`."""

    def __init__(self, url: str, endpoint: str | None, region: str | None) -> None:
        self._client = _client(url, endpoint, region)

    def get(self, key: str, span: tuple[int, int] | None) -> bytes:
        if span:
            return bytes(obstore.get_range(self._client, key, start=span[0], end=span[1]))
        return bytes(obstore.get(self._client, key).bytes())

    def stream(self, key: str) -> Iterator[bytes]:
        yield from obstore.get(self._client, key).stream(min_chunk_size=_CHUNK)

    def version(self, key: str) -> tuple[str, int, str | None]:
        item = obstore.head(self._client, key)
        return item["path"], item["size"], item["e_tag"]

    def versions(self, prefix: str) -> list[tuple[str, int, str | None]]:
        pages = obstore.list(self._client, prefix, chunk_size=1000)
        return [(item["path"], item["size"], item["e_tag"]) for page in pages for item in page]

    def put(self, key: str, data: bytes | IO[bytes], durable: bool) -> None:
        obstore.put(self._client, _fit(key), data, chunk_size=_CHUNK, max_concurrency=4)

    def create(self, key: str, data: bytes, durable: bool) -> bool:
        try:
            obstore.put(self._client, _fit(key), data, mode="create")
        except (AlreadyExistsError, PreconditionError):
            return False
        return True

    def keep_folder(self, key: str) -> None:
        self.put(f"{key}/{_EMPTY}", b"", durable=False)

    def make_folder(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)

    def tree(self, prefix: str) -> list[str]:
        """The keys below a prefix, and the empty folders, which end in `/`."""
        keys = [key for key, _, _ in self.versions(prefix)]
        return [key.removesuffix(_EMPTY) if key.endswith(f"/{_EMPTY}") else key for key in keys]

    def children(self, prefix: str) -> list[str]:
        found = obstore.list_with_delimiter(self._client, prefix)
        return [path.rstrip("/").rpartition("/")[2] for path in found["common_prefixes"]]

    def delete(self, key: str) -> None:
        obstore.delete(self._client, key)

    def delete_tree(self, prefix: str) -> None:
        obstore.delete(self._client, [key for key, _, _ in self.versions(prefix)])

    def sync(self, keys: Iterable[str]) -> None:
        pass


def _fit(key: str) -> str:
    if _UNFIT.search(key):
        raise InputError(
            f"A bucket cannot hold {key!r}: it has a control character or is not UTF-8. Rename the file."
        )
    return key


def _client(url: str, endpoint: str | None, region: str | None) -> Any:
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
