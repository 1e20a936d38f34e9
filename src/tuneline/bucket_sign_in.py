"""Which library signs in to a bucket.

obstore knows keys, and the identities of pods and machines, so a pod needs nothing more. It would pass over
any other sign-in for the metadata server, so those go to the cloud's own SDK, through obstore's providers.
"""

import configparser
import functools
import json
import os
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tuneline.bucket_urls import account_of, cloud_of, connection_string, default_account
from tuneline.credentials import masked
from tuneline.errors import SetupError, StoreError, import_extra

Config = dict[str, Any]

_HOW = {
    "aws": "Sign in with `aws sso login`, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and its secret.",
    "gcp": "Sign in with `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS.",
    "azure": "Sign in with `az login`, or set AZURE_STORAGE_ACCOUNT_KEY.",
}
_IN_A_PROFILE = ("aws_access_key_id", "sso_", "role_arn", "credential_process", "login_session")
_AZURE_KEYS = ("ACCOUNT_KEY", "ACCESS_KEY", "MASTER_KEY", "SAS_KEY", "SAS_TOKEN")
_AZURE_IDENTITIES = ("CLIENT_SECRET", "STORAGE_CLIENT_SECRET", "STORAGE_TOKEN", "FEDERATED_TOKEN_FILE")
_AZURE_SWITCHES = ("STORAGE_USE_EMULATOR", "USE_AZURE_CLI", "SKIP_SIGNATURE")


def sign_in(url: str) -> Config:
    """What obstore must be told, beside the variables that it reads by itself."""
    cloud = str(cloud_of(url))
    try:
        return _aws() if cloud == "aws" else _gcp() if cloud == "gcp" else _azure(url)
    except SetupError:
        raise
    except Exception as error:  # Each SDK has errors of its own.
        raise refused(url, _first_words(error)) from None


def refused(url: str, cause: str) -> StoreError:
    message = f"Cannot sign in to {url}: {cause.rstrip('.')}. {_HOW[str(cloud_of(url))]}"
    return StoreError(masked(message), reason="Unauthorized")


class Provider:
    """An SDK's credential provider, whose last failure is kept: obstore would bury it in its own error."""

    def __init__(self, provide: Callable[[], Any]) -> None:
        self._provide = provide
        self.failure: str | None = None

    def __call__(self) -> Any:
        try:
            credential = self._provide()
        except Exception as error:
            self.failure = _first_words(error)
            raise
        self.failure = None
        return credential


def _aws() -> Config:
    if _has("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE") or _is_on("AWS_SKIP_SIGNATURE"):
        return {}
    named = os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE")
    profile = _aws_profile(named or "default")
    signs_in = any(key.startswith(_IN_A_PROFILE) for key in profile)
    in_a_shell = _has("AWS_CONTAINER_CREDENTIALS_FULL_URI") and not _has(
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"
    )
    if named or signs_in or in_a_shell:
        variables = [pair for pair in os.environ.items() if pair[0].startswith("AWS_")]
        purpose = f"The AWS profile {named or 'default'!r}" if named or signs_in else "This AWS sign-in"
        return dict(_boto3(purpose, repr([variables, profile])))
    in_a_container = _has("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI")
    if _is_on("AWS_EC2_METADATA_DISABLED") and not in_a_container:
        raise LookupError("there are no credentials, and AWS_EC2_METADATA_DISABLED is set")
    return {}


def _aws_profile(name: str) -> dict[str, str]:
    files = configparser.RawConfigParser(strict=False)
    places = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
    for variable, usual in places.items():
        path = os.path.expanduser(os.environ.get(variable) or usual)
        try:
            files.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):  # Its message would quote the line, which may be a key.
            raise ValueError(f"{path} is not a UTF-8 file of [profiles] and name = value lines") from None
    sections = filter(files.has_section, (name, f"profile {name}"))
    return {key: value for section in sections for key, value in files.items(section)}


@functools.lru_cache(maxsize=1)  # A sign-in may start a program, or ask for a code.
def _boto3(purpose: str, state: str) -> Config:
    session = import_extra("boto3", "aws", purpose).Session()
    from obstore.auth.boto3 import Boto3CredentialProvider

    # What botocore hands out may have only ten minutes left, and obstore would keep it for thirty.
    provider = Boto3CredentialProvider(session, ttl=timedelta(minutes=9))
    config: Config = {"credential_provider": Provider(provider), **provider.config}
    endpoint = session.client("s3").meta.endpoint_url
    is_usual = str(urlsplit(endpoint).hostname).startswith("s3.") and endpoint.endswith(".amazonaws.com")
    return config if is_usual else config | {"endpoint": endpoint}


def _gcp() -> Config:
    keys = ("GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_PATH", "GOOGLE_SERVICE_ACCOUNT_KEY")
    if _has(*keys, "SERVICE_ACCOUNT") or _is_on("GOOGLE_SKIP_SIGNATURE"):
        return {}
    folder = os.environ.get("CLOUDSDK_CONFIG") or os.path.expanduser("~/.config/gcloud")
    named = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
    path = named or os.path.join(folder, "application_default_credentials.json")
    if not (named or os.path.isfile(path)):
        if _is_on("NO_GCE_CHECK"):
            raise LookupError("there are no credentials, and NO_GCE_CHECK is set")
        return {}
    if (kind := _json(path).get("type")) in ("service_account", "authorized_user"):
        return {} if named else {"application_credentials": path}
    purpose = f"The Google sign-in in {path}, of the type {kind},"
    auth, _ = (import_extra(module, "gcp", purpose) for module in ("google.auth", "requests"))
    from obstore.auth.google import GoogleCredentialProvider

    # `google.auth.default` would also look for a project, by running gcloud or with a further permission.
    found, _ = auth.load_credentials_from_file(path)
    scoped = auth.credentials.with_scopes_if_required(
        found, ["https://www.googleapis.com/auth/cloud-platform"]
    )
    return {"credential_provider": Provider(GoogleCredentialProvider(scoped))}


def _azure(url: str) -> Config:
    if _is_on(*(f"AZURE_{name}" for name in _AZURE_SWITCHES)):
        return {}
    if not (account := account_of(url)):
        raise SetupError(
            f"{url} names no storage account. Write az://CONTAINER@ACCOUNT.blob.core.windows.net/PATH, "
            "or set AZURE_STORAGE_ACCOUNT_NAME."
        )
    if default_account() in (None, account):
        if _has(*(f"AZURE_STORAGE_{name}" for name in _AZURE_KEYS)):
            return {}
        given = {"AccountKey": os.environ.get("AZURE_STORAGE_KEY")} | connection_string()
        names = {"account_key": "AccountKey", "sas_key": "SharedAccessSignature", "endpoint": "BlobEndpoint"}
        if config := {key: given[name] for key, name in names.items() if given.get(name)}:
            return config
    if _has(*(f"AZURE_{name}" for name in _AZURE_IDENTITIES)):
        return {}
    profile = Path(os.environ.get("AZURE_CONFIG_DIR") or "~/.azure", "azureProfile.json").expanduser()
    signed_in = os.path.isfile(profile) and _json(profile).get("subscriptions")
    if not (signed_in or _has("AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_TOKEN_CREDENTIALS")):
        return {}
    import_extra("azure.identity", "azure", "This Azure sign-in")
    from obstore.auth.azure import AzureCredentialProvider

    return {"credential_provider": Provider(AzureCredentialProvider())}


def _json(path: str | Path) -> Config:
    try:
        return dict(json.loads(Path(path).read_bytes()))
    except (ValueError, TypeError):
        raise ValueError(f"{path} is not a JSON object") from None


def _has(*variables: str) -> bool:
    return any(map(os.environ.get, variables))


def _is_on(*variables: str) -> bool:
    return any(os.environ.get(name, "").lower() in ("1", "true", "on", "yes", "y") for name in variables)


def _first_words(error: Exception) -> str:
    return " ".join(str(error).split())[:400] or type(error).__name__
