"""The way to an API server: straight, or through the proxy that kubectl would take."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3

from tuneline.errors import import_extra


def proxy_for(server: str) -> str | None:
    """By Go's rules. Python's know no address ranges, and would send this machine's own traffic out."""
    url = urlsplit(server)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    exceptions = ["127.0.0.0/8", "::1", *_variable("no_proxy").lower().split(",")]
    if host == "localhost" or any(_covers(entry.strip(), host, port) for entry in exceptions):
        return None
    proxy = _variable(f"{url.scheme}_proxy")
    return (proxy if "://" in proxy else f"http://{proxy}") if proxy else None


def pool_through(proxy: str | None, **options: Any) -> urllib3.PoolManager:
    if not proxy:
        return urllib3.PoolManager(**options)
    url = urllib3.util.parse_url(proxy)
    if url.scheme in ("socks5", "socks5h"):
        import_extra("socks", "socks", "A SOCKS proxy")
        from urllib3.contrib.socks import SOCKSProxyManager

        user, _, password = map(unquote, (url.auth or "").partition(":"))
        # The proxy resolves the name, which a private cluster may have only behind it.
        return SOCKSProxyManager(f"socks5h://{url.netloc}", user or None, password or None, **options)
    headers = urllib3.make_headers(proxy_basic_auth=unquote(url.auth)) if url.auth else None
    return urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=headers, **options)


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _covers(entry: str, host: str, port: int) -> bool:
    name = entry.removesuffix(f":{port}").strip("[]")
    for network in (entry, name):
        with suppress(ValueError):
            return ip_address(host) in ip_network(network, strict=False)
    domain = name.removeprefix("*").removeprefix(".")
    return entry == "*" or host == name or bool(domain and host.endswith(f".{domain}"))
