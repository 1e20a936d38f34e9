"""The objects of a bucket, which are on several disks once a write has returned."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import obstore
from obstore.exceptions import AlreadyExistsError, PreconditionError

from tuneline.bucket_client import BucketClient
from tuneline.errors import InputError

_CHUNK = 8 << 20
_EMPTY = ".tuneline-empty"  # A bucket has no folders, so an empty one is kept as an object of this name.
_FOLDER = re.compile(rf"(/{re.escape(_EMPTY)}|_\$folder\$)$")  # The second is Hadoop's.
_UNFIT = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


class BucketObjects:
    """Raises obstore's errors, and `FileNotFoundError`."""

    def __init__(self, url: str, endpoint: str | None, region: str | None) -> None:
        self._ask = BucketClient(url, endpoint, region)

    def get(self, key: str, span: tuple[int, int] | None) -> bytes:
        if span:
            return bytes(self._ask(lambda client: obstore.get_range(client, key, start=span[0], end=span[1])))
        return bytes(self._ask(lambda client: obstore.get(client, key)).bytes())

    def stream(self, key: str) -> Iterator[bytes]:
        yield from self._ask(lambda client: obstore.get(client, key)).stream(min_chunk_size=_CHUNK)

    def version(self, key: str) -> tuple[str, int, str | None]:
        item = self._ask(lambda client: obstore.head(client, key))
        return item["path"], item["size"], item["e_tag"]

    def versions(self, prefix: str) -> list[tuple[str, int, str | None]]:
        def listed(client: Any) -> list[tuple[str, int, str | None]]:
            pages = obstore.list(client, prefix, chunk_size=1000)
            return [(item["path"], item["size"], item["e_tag"]) for page in pages for item in page]

        return self._ask(listed)

    def entries(self, prefix: str) -> list[tuple[str, int, float]]:
        items = self._ask(lambda client: obstore.list(client, prefix, chunk_size=1000).collect())
        return [(item["path"], item["size"], item["last_modified"].timestamp()) for item in items]

    def put(self, key: str, data: bytes | IO[bytes], durable: bool) -> None:
        def send(client: Any) -> None:
            if not isinstance(data, bytes):
                data.seek(0)
            obstore.put(client, _fit(key), data, chunk_size=_CHUNK, max_concurrency=4)

        self._ask(send)

    def create(self, key: str, data: bytes, durable: bool) -> bool:
        try:
            self._ask(lambda client: obstore.put(client, _fit(key), data, mode="create"))
        except (AlreadyExistsError, PreconditionError):
            return False
        return True

    def keep_folder(self, key: str) -> None:
        self.put(f"{key}/{_EMPTY}", b"", durable=False)

    def make_folder(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)

    def tree(self, prefix: str) -> list[str]:
        """The keys below a prefix, and the empty folders, which end in `/`."""
        sizes = {key: size for key, size, _ in self.versions(prefix) if key != prefix}
        folders = {key[: slash.start()] for key in sizes for slash in re.finditer("/", key)}
        # Consoles mark a folder with an empty object `name/`, which obstore lists as it would an empty file.
        unclear = [key for key, size in sizes.items() if not (size or key in folders or _FOLDER.search(key))]
        marked: set[str] = set()
        for parent in {key.rpartition("/")[0] for key in unclear}:
            marked |= {f"{parent}/{name}".lstrip("/") for name in self.children(parent)}
        return [
            f"{key}/" if key in marked and not size else _FOLDER.sub("/", key)
            for key, size in sizes.items()
            if size or key not in folders
        ]

    def children(self, prefix: str) -> list[str]:
        found = self._ask(lambda client: obstore.list_with_delimiter(client, prefix))
        return [path.rstrip("/").rpartition("/")[2] for path in found["common_prefixes"]]

    def delete(self, key: str) -> None:
        self._ask(lambda client: obstore.delete(client, key))

    def delete_tree(self, prefix: str) -> None:
        keys = [key for key, _, _ in self.versions(prefix) if key != prefix]
        self._ask(lambda client: obstore.delete(client, keys))

    def sync(self, keys: Iterable[str]) -> None:
        pass


def _fit(key: str) -> str:
    if _UNFIT.search(key):
        raise InputError(
            f"A bucket cannot hold {key!r}: it has a control character or is not UTF-8. Rename the file."
        )
    return key
