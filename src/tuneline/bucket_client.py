"""obstore's client for one bucket: signed in, and in the bucket's own region."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from obstore.exceptions import BaseError
from obstore.store import from_url

from tuneline.bucket_sign_in import Config, refused, sign_in
from tuneline.bucket_urls import cloud_of, with_account
from tuneline.errors import InputError, SetupError

T = TypeVar("T")

_RETRIES = {"max_retries": 8, "retry_timeout": timedelta(seconds=60)}
_ENDPOINTS = {"aws": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), "azure": ("AZURE_STORAGE_ENDPOINT",)}
_WRONG_REGION = re.compile(r"redirect without LOCATION|400 Bad Request")
_METADATA = re.compile(r"/latest/api/token|/computeMetadata/|/metadata/identity/")
_regions: dict[str, str] = {}  # By the bucket's address, as S3 has told them.


class BucketClient:
    def __init__(self, url: str, endpoint: str | None, region: str | None) -> None:
        if not (cloud := cloud_of(url)):
            raise InputError(f"{url} cannot be a store. Give a folder, or an s3://, gs:// or az:// URL.")
        self._url, self._cloud = with_account(url), cloud
        self._config = sign_in(self._url)
        given = [
            endpoint,
            *map(os.environ.get, _ENDPOINTS.get(cloud, ())),
            self._config.pop("endpoint", None),
        ]
        self._endpoint = next(filter(None, given), "")
        forced = os.environ.get("AWS_ENDPOINT_URL_S3", "")  # obstore lets nothing overrule it.
        if cloud == "aws" and forced and forced.rstrip("/") != self._endpoint.rstrip("/"):
            raise SetupError(f"{url} is at {endpoint}, but AWS_ENDPOINT_URL_S3 leads elsewhere. Unset it.")
        self._address = f"{self._endpoint.rstrip('/') or 'https://s3.amazonaws.com'}/{urlsplit(url).netloc}"
        if cloud == "aws" and (region := _regions.get(self._address, region)):
            self._config["region"] = region
        self._client = self._open()

    def __call__(self, request: Callable[[Any], T]) -> T:
        """Make a request, which must be safe to repeat."""
        client = self._client
        try:
            return request(client)
        except Exception as error:
            if failure := getattr(self._config.get("credential_provider"), "failure", None):
                raise refused(self._url, failure) from None
            if isinstance(error, BaseError) and _METADATA.search(str(error)):
                raise refused(
                    self._url, "there are no credentials, and no metadata server gave any"
                ) from None
            if self._cloud == "aws" and _WRONG_REGION.search(str(error)):
                self._find_region()
            if self._client is client:
                raise
        return request(self._client)

    def _find_region(self) -> None:
        """S3 names a bucket's region in a header of any answer, even a refusal. obstore does not read it."""
        import ssl
        import urllib.error
        import urllib.request

        tls = ssl.create_default_context(cafile=_authorities(self._cloud))
        with suppress(OSError):
            try:
                question = urllib.request.Request(self._address, method="HEAD")
                answer = urllib.request.urlopen(question, timeout=10, context=tls)
            except urllib.error.HTTPError as refusal:
                answer = refusal
            with answer:
                region = answer.headers.get("x-amz-bucket-region")
            if region and region != self._config.get("region"):
                self._config["region"] = _regions[self._address] = region
                self._client = self._open()

    def _open(self) -> Any:
        # The default limit of 30 s covers a whole download, which a large dataset outlasts.
        options: Config = {"timeout": "1h", "read_timeout": "60s"}
        options["allow_http"] = self._endpoint.startswith("http://")
        if file := _authorities(self._cloud):
            options["root_certificate"] = Path(file).read_bytes()
        config: Config = {"retry_config": _RETRIES, "client_options": options} | self._config
        if self._endpoint:
            config["base_url" if self._cloud == "gcp" else "endpoint"] = self._endpoint
        return from_url(self._url, **config)


def _authorities(cloud: str) -> str | None:
    """A file of certificates to trust beside the system's."""
    import ssl

    import certifi

    if cloud == "aws" and (bundle := os.environ.get("AWS_CA_BUNDLE")) and os.path.isfile(bundle):
        return bundle
    return None if ssl.get_default_verify_paths().cafile else certifi.where()  # A slim image has none.
