"""Who tuneline is to an API server: a kubeconfig's user, or the pod's own account."""

import ssl
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import urllib3

from tuneline.cluster.exec_plugin import plugin_credentials
from tuneline.cluster.kubeconfig import Context, Entry
from tuneline.cluster.proxies import pool_through

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_CONNECTIONS = 32
_OWN_CREDENTIALS = {"token", "tokenFile", "username", "client-certificate", "client-certificate-data"}

Headers = list[tuple[str, str]]


@dataclass(frozen=True)
class Identity:
    pool: urllib3.PoolManager  # It holds the client's certificate.
    headers: Callable[[], Headers]
    ca_file: str | None
    expires: float = float("inf")

    @property
    def expired(self) -> bool:
        return time.time() >= self.expires


def of_this_pod() -> Identity:
    """Without the client library, whose import would be most of a driver's start."""
    ca_file = str(ACCOUNT / "ca.crt")
    pool = urllib3.PoolManager(ssl_context=_trusting(ca_file), maxsize=_CONNECTIONS)
    return Identity(pool, lambda: _bearer({"tokenFile": ACCOUNT / "token"}), ca_file)


def of_context(context: Context, server: str, proxy: str | None) -> Identity:
    from kubernetes import client, config

    user, expires = context.user, float("inf")
    if "exec" in user and _OWN_CREDENTIALS.isdisjoint(user):
        given, expires = plugin_credentials(context)
        user = user | given
    # The library is left with certificates, passwords and `auth-provider`.
    rest = {key: value for key, value in user.items() if key not in ("exec", "token", "tokenFile")}
    alone = {
        "clusters": [{"name": "it", "cluster": context.cluster | {"server": server}}],
        "users": [{"name": "it", "user": rest}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    }
    loaded = client.Configuration()
    config.load_kube_config_from_dict(alone, "it", loaded, persist_config=False)

    def headers() -> Headers:
        proof = _bearer(user) or [(each["key"], each["value"]) for each in loaded.auth_settings().values()]
        return proof + _impersonation(user)

    tls = _trusting(loaded.ssl_ca_cert)
    if loaded.cert_file:
        tls.load_cert_chain(loaded.cert_file, loaded.key_file)
    if not loaded.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        warnings.filterwarnings("once", category=urllib3.exceptions.InsecureRequestWarning)
    name = context.cluster.get("tls-server-name")
    options = {"ssl_context": tls, "cert_reqs": tls.verify_mode, "server_hostname": name}
    return Identity(
        pool_through(proxy, maxsize=_CONNECTIONS, **options), headers, loaded.ssl_ca_cert, expires
    )


def _trusting(ca_file: str | None) -> ssl.SSLContext:
    if not (ca_file or ssl.get_default_verify_paths().cafile):
        import certifi

        ca_file = certifi.where()
    tls = ssl.create_default_context(cafile=ca_file)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13 would refuse the authority of an old cluster.
    return tls


def _bearer(user: Entry) -> Headers:
    # A file is read each time, since it is replaced before its token expires.
    token = Path(user["tokenFile"]).read_text() if "tokenFile" in user else user.get("token")
    return [("Authorization", f"Bearer {str(token).strip()}")] if token else []


def _impersonation(user: Entry) -> Headers:
    named = {"User": [user.get("as")], "Uid": [user.get("as-uid")], "Group": user.get("as-groups", [])}
    named |= {f"Extra-{quote(key, safe='')}": each for key, each in user.get("as-user-extra", {}).items()}
    return [(f"Impersonate-{name}", str(each)) for name, values in named.items() for each in values if each]
