"""What a bucket's URL says: its cloud and, on Azure, its storage account."""

import os
import re
from urllib.parse import unquote

CLOUDS = {"s3": "aws", "gs": "gcp", "az": "azure", "abfs": "azure", "abfss": "azure"}
_WITH_ACCOUNT = re.compile(r"(az|abfss?)://[\w$-]+@(?P<account>[\w-]+)\.[\w.-]+(?=/|$)")
_WITHOUT_ACCOUNT = re.compile(r"(az|abfss?)://[\w$-]+(?=/|$)")
_FROM_THE_PORTAL = re.compile(r"https://(\w+\.(?:blob|dfs)\.core\.windows\.net)/([\w$-]+)(/[^?]*)?")


def cloud_of(url: str) -> str | None:
    return CLOUDS.get(url.partition("://")[0]) if "://" in url else None


def may_hold_password(url: str) -> bool:
    """Whether a URL has a user or a query. What comes before Azure's `@` is a container."""
    address = url.partition("://")[2]
    return "?" in address or ("@" in address.partition("/")[0] and not _WITH_ACCOUNT.match(url))


def account_of(url: str) -> str | None:
    return found["account"] if (found := _WITH_ACCOUNT.match(url)) else None


def with_account(url: str, otherwise: str | None = None) -> str:
    """An Azure URL that names its account, so that it means the same in a pod. Any other, as it is."""
    if found := _FROM_THE_PORTAL.fullmatch(url):
        return f"az://{found[2]}@{found[1]}{unquote(found[3] or '')}"
    if (found := _WITHOUT_ACCOUNT.match(url)) and (account := default_account() or otherwise):
        return f"{found[0]}@{account}.blob.core.windows.net{url[found.end() :]}"
    return url


def default_account() -> str | None:
    """By obstore's variable, or by those of Azure's own tools."""
    named = os.environ.get("AZURE_STORAGE_ACCOUNT_NAME") or os.environ.get("AZURE_STORAGE_ACCOUNT")
    return named or connection_string().get("AccountName")


def connection_string() -> dict[str, str]:
    parts = os.environ.get("AZURE_STORAGE_CONNECTION_STRING", "").split(";")
    return dict(part.strip().split("=", 1) for part in parts if "=" in part)
