"""A Kubeflow Pipelines server, through `kfp.Client`: signed in, paged, retried, and silent."""

import json
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urljoin

from retrying import Retrying

from tuneline.arguments import type_checked
from tuneline.cluster.rbac import KFP_NAMESPACE
from tuneline.credentials import masked
from tuneline.errors import InputError, NotFound, SetupError, import_extra
from tuneline.options import SettingsOptions
from tuneline.settings import Settings, load_settings

T = TypeVar("T")
Json = dict[str, Any]

PAGE_SIZE = 50  # A row can hold a whole pipeline.
FIRST_PAUSE_MS = 250  # Doubled after each passing fault.
_TIMEOUT = (10, 60)  # Seconds to connect, and to wait for a reply.
_TOKEN_PATH = "/var/run/secrets/kubeflow/pipelines/token"
_CHECK_HOST = "Check kfp_host; behind the Kubeflow dashboard it ends in /pipeline. KFP must be 2.0 or newer."
_SIGN_IN = "Set TUNELINE_KFP_TOKEN, TUNELINE_KFP_COOKIES or KF_PIPELINES_SA_TOKEN_PATH to a fresh credential"


class Unavailable(SetupError):
    """The server did not answer, or answered with a fault that may pass."""

    reason = "KfpUnavailable"
    retried = False  # So that nested retries do not multiply.


class ServerOptions(SettingsOptions, total=False):
    """What `connect` takes: settings, a profile, and a credential for the server."""

    token: str | None
    cookies: str | None


class Server:
    """Replies are the API's JSON. Credentials come from the arguments, then the environment."""

    @type_checked
    def __init__(self, settings: Settings, *, token: str | None = None, cookies: str | None = None) -> None:
        host = (settings.kfp_host or "").rstrip("/")
        self.settings = settings
        self.host = host if "://" in host else f"https://{host}"
        self._token = _header(token or os.environ.get("TUNELINE_KFP_TOKEN", ""), "token").removeprefix(
            "Bearer "
        )
        self._cookies = _header(cookies or os.environ.get("TUNELINE_KFP_COOKIES", ""), "cookies")

    @cached_property
    def api(self) -> Any:
        """The client. Only its generated calls are used: the others print, and never time out."""
        kfp = import_extra("kfp", "pipelines", "Kubeflow Pipelines")
        credentials = None if self._token or self._cookies else _service_account()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            # Any namespace but "kubeflow" stops the constructor from calling the server and writing to
            # ~/.config. Each call names the real one.
            return kfp.Client(
                host=self.host,
                namespace="unused",
                existing_token=self._token,
                cookies=self._cookies,
                credentials=credentials,
                ssl_ca_cert=os.environ.get("SSL_CERT_FILE"),
            )

    @cached_property
    def health(self) -> Json:
        """The API's account of itself, or that of the UI's server, which passes requests on to it."""

        def ask() -> Json:
            health = self.send(self.api.healthzs.healthz_service_get_healthz)
            if health.get("apiServerReady") is False:
                raise Unavailable(
                    f"The UI at {self.host} cannot reach Kubeflow Pipelines' API. See its ml-pipeline pod."
                )
            return health

        return retried(ask)

    @property
    def version(self) -> str:
        return str(self.health.get("tag_name") or self.health.get("apiServerTagName") or "unknown")

    @cached_property
    def scope(self) -> Json:
        """The namespace argument that a multi-user server needs on each call."""
        if not self.health.get("multi_user"):
            return {}
        if namespace := self.settings.kfp_namespace or self.settings.namespace:
            return {"namespace": namespace}
        raise SetupError(f"{self.host} has a namespace for each user. Give yours with --namespace.")

    @property
    def step_namespace(self) -> str:
        """Where steps' pods are. A single-user server puts them beside itself, whatever it is asked."""
        return str(self.scope.get("namespace") or self.settings.kfp_namespace or KFP_NAMESPACE)

    def link(self, page: str) -> str | None:
        """None if no address of the UI is known: the API's own port serves no pages."""
        ui = os.environ.get("KF_PIPELINES_UI_ENDPOINT")
        if not ui and self.settings.dashboard and self.health.get("multi_user"):
            ui = urljoin(self.settings.dashboard, "/pipeline")
        if not ui and "apiServerReady" in self.health:
            ui = self.host
        return f"{ui.rstrip('/')}/#/{page}" if ui else None

    def call(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Json:
        """Make a request that is safe to repeat."""
        return retried(lambda: self.send(method, *args, **kwargs))

    def rows(
        self, method: Callable[..., Any], key: str, where: Json | None = None, **kwargs: Any
    ) -> Iterator[Json]:
        """The rows of every page, fetched as they are needed. `where` maps fields to the text they equal."""
        if where:
            equal = [
                {"operation": "EQUALS", "key": name, "string_value": text} for name, text in where.items()
            ]
            kwargs["filter"] = json.dumps({"predicates": equal})
        kwargs.setdefault("page_size", PAGE_SIZE)
        while True:
            page = self.call(method, **kwargs)
            yield from page.get(key) or []
            if not page.get("next_page_token"):
                return
            kwargs["page_token"] = page["next_page_token"]

    def ensure(
        self, find: Callable[[], Json | None], method: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> Json:
        """Find a thing or create it. Each retry looks first, so a lost reply never makes a second one."""
        return retried(lambda: find() or self.send(method, *args, **kwargs))

    def experiment(self, name: str) -> str:
        """The id of the KFP experiment of that name, which is created if need be."""
        api = self.api.experiments

        def find() -> Json | None:
            where = {"display_name": name}
            return next(
                self.rows(api.experiment_service_list_experiments, "experiments", where, **self.scope), None
            )

        body = {"display_name": name, **self.scope}
        return str(self.ensure(find, api.experiment_service_create_experiment, body)["experiment_id"])

    def send(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Json:
        """Make one request, once."""
        from kfp_server_api import ApiException
        from urllib3.exceptions import HTTPError

        try:
            # The generated models would read a sign-in page as a reply with every field empty.
            reply = method(*args, _preload_content=False, _request_timeout=_TIMEOUT, **kwargs).data
        except ApiException as error:
            raise self._refusal(error.status, error.body or "") from None
        except (HTTPError, UnicodeError) as error:
            cause = self._masked(str(getattr(error, "reason", error)).rpartition(">: ")[2])
            raise Unavailable(
                f"Cannot reach Kubeflow Pipelines at {self.host}: {cause}. Check kfp_host and the network."
            ) from None
        if (document := _object(reply)) is None:
            raise SetupError(
                f"{self.host} answered with a web page, perhaps a sign-in page. {_SIGN_IN}. {_CHECK_HOST}",
                reason="KfpUnauthorized",
            )
        return document

    def _refusal(self, status: int, body: str) -> Exception:
        fields = _object(body)
        plain = "a web page, so probably from a proxy" if body.lstrip().startswith("<") else body
        said = (fields.get("message") or fields.get("error_message")) if fields is not None else plain
        said = " ".join(self._masked(str(said or "no reason given")).split())[:600].rstrip(".")
        text = f"Kubeflow Pipelines at {self.host} answered {status}: {said}."
        if status in (401, 403):
            return SetupError(f"{text} {_SIGN_IN}, and check the namespace.", reason="KfpUnauthorized")
        if status == 404 and fields is not None:
            return NotFound(text)
        if status == 404:
            return SetupError(f"{text} {_CHECK_HOST}")
        # A conflict means that someone else has just created it, so the next look finds it.
        if status in (408, 409, 429) or status >= 500:
            return Unavailable(f"{text} Try again, or see the log of its ml-pipeline pod.")
        return InputError(text, reason="KfpRefused")

    def _masked(self, text: str) -> str:
        cookies = (cookie.partition("=")[2].strip() for cookie in self._cookies.split(";"))
        for secret in (self._token, _mounted_token(), *cookies):
            if len(secret) >= 8:
                text = text.replace(secret, "***")
        return masked(text)


def connect(options: Mapping[str, Any]) -> tuple[Settings, Server | None]:
    """Split a public function's options into the settings, and the server if they name one."""
    credentials = {name: options.get(name) for name in ("token", "cookies")}
    settings = load_settings(**{name: value for name, value in options.items() if name not in credentials})
    return settings, Server(settings, **credentials) if settings.kfp_host else None


def required(server: Server | None, purpose: str) -> Server:
    if server is None:
        raise SetupError(
            f"{purpose} needs a KFP server. Set kfp_host in the profile, or TUNELINE_KFP_HOST.",
            reason="NoKfpHost",
        )
    return server


def retried(action: Callable[[], T]) -> T:
    """Repeat an action through about eight seconds of passing faults."""

    def passing(error: BaseException) -> bool:
        return isinstance(error, Unavailable) and not error.retried

    policy = Retrying(
        retry_on_exception=passing, stop_max_attempt_number=6, wait_exponential_multiplier=FIRST_PAUSE_MS / 2
    )
    try:
        result: T = policy.call(action)
    except Unavailable as error:
        error.retried = True
        raise
    return result


def timestamp(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _object(reply: str | bytes) -> Json | None:
    try:
        document = json.loads(reply)
    except ValueError:
        return None
    return document if isinstance(document, dict) else None


def _header(value: str, what: str) -> str:
    value = value.strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(
            f"The KFP {what} cannot be sent: it holds a line break or a character outside ASCII."
        )
    return value


def _token_file() -> Path:
    return Path(os.environ.get("KF_PIPELINES_SA_TOKEN_PATH") or _TOKEN_PATH)


def _mounted_token() -> str:
    try:
        return _token_file().read_text().strip()
    except (OSError, UnicodeError):
        return ""


def _service_account() -> object | None:
    """kfp's reader of the projected token, which reads it again for each call as the kubelet renews it."""
    if _header(_mounted_token(), "service-account token"):
        from kfp.client import ServiceAccountTokenVolumeCredentials

        credentials: object = ServiceAccountTokenVolumeCredentials(str(_token_file()))
        return credentials
    if os.environ.get("KF_PIPELINES_SA_TOKEN_PATH"):
        raise SetupError(
            f"KF_PIPELINES_SA_TOKEN_PATH is {_token_file()}, which holds no token. Mount one there."
        )
    return None
