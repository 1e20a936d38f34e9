"""Kubeconfigs, plugins and proxies, against a server on this machine that says who has called.

If TUNELINE_TEST_KUBECTL is the path of a kubectl, it must fare the same with each of them.
"""

import base64
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from loopback import proxy_to, self_signed, web_server

from tuneline.cluster import apiserver, connection
from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.connection import current
from tuneline.cluster.proxies import proxy_for
from tuneline.errors import SetupError
from tuneline.settings import Settings

KUBECTL = os.environ.get("TUNELINE_TEST_KUBECTL")
VERSION = "client.authentication.k8s.io/v1"
PRIVATE = "https://cluster.invalid"  # Only the test's proxy is ever asked for it.


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("pem"))


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def server(pem):
    def who(request):
        names = ("Authorization", "Impersonate-User", "Impersonate-Group")
        proof = [value for name in names for value in request.headers.get_all(name, [])]
        return 200, {"who": proof + ["certificate"] * bool(request.certificate)}

    with web_server(who, pem) as server:
        yield server


@pytest.fixture
def config(server, pem):
    def write(user, cluster=None, name="dev", current=None, path=None):
        cluster = {"server": server.url, "certificate-authority": str(pem.cert)} | (cluster or {})
        document = {
            "current-context": name if current is None else current,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }
        path = Path(path or os.environ["KUBECONFIG"])
        path.parent.mkdir(exist_ok=True)
        path.write_text(yaml.safe_dump(document))
        return path

    return write


def plugin(script, **more):
    command = {"command": "/bin/sh", "args": ["-c", script], "env": None}
    return {"exec": {"apiVersion": VERSION, "interactiveMode": "Never", **command, **more}}


def printing(**status):
    Path("reply").write_text(json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status}))
    return "echo >>runs; cat reply"


def ask(cluster):
    return cluster.request("ask", "GET", "/who")["who"]


def kubectl():
    return subprocess.run([KUBECTL, "get", "--raw", "/who"], capture_output=True, stdin=subprocess.DEVNULL)


def caller():
    who = ask(Cluster(Settings()))
    if KUBECTL:
        done = kubectl()
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["who"] == who
    return who


def refusal():
    with pytest.raises(SetupError) as caught:
        ask(Cluster(Settings()))
    assert not KUBECTL or kubectl().returncode
    return caught.value


@pytest.mark.parametrize(
    ("files", "token"),
    [
        ("dev:prod", "dev"),
        ("prod:dev", "prod"),
        ("missing:empty::comment:dev:prod:dev:", "dev"),
        ("none-current:prod", "prod"),
        ("none-current:dev", "shadow"),
        ("dev:none-current", "dev"),
    ],
)
def test_the_first_file_to_give_a_value_wins(files, token, config, monkeypatch):
    for name in ("dev", "prod"):
        config({"token": name}, name=name, path=name)
    config({"token": "shadow"}, current="", path="none-current")
    Path("empty").touch()
    Path("comment").write_text("# Nothing yet.\n")
    monkeypatch.setenv("KUBECONFIG", files)

    assert caller() == [f"Bearer {token}"]


def test_paths_start_from_the_file_that_gives_them(config, pem, monkeypatch):
    user = {"tokenFile": "token", "client-certificate": "cert", "client-key": "key"}
    config(user, {"certificate-authority": "cert"}, path="other/config")
    Path("first").write_text("current-context: dev")
    Path("other/token").write_text("old\n")
    for file in (pem.cert, pem.key):
        Path("other", file.name).symlink_to(file)
    monkeypatch.setenv("KUBECONFIG", "first:other/config")
    assert caller() == ["Bearer old", "certificate"]

    ask(cluster := Cluster(Settings()))
    Path("other/token").write_text("new\n")
    assert ask(cluster)[0] == "Bearer new"


@pytest.mark.parametrize("form", ["utf-8-sig", "utf-16", "json"])
def test_a_kubeconfig_is_read_however_it_was_saved(form, config):
    text = (path := config({"token": "t"})).read_text()
    if form == "json":
        path.write_text(json.dumps(yaml.safe_load(text), indent="\t"))
    else:
        path.write_text(text, encoding=form, newline="\r\n")

    assert caller() == ["Bearer t"]


@pytest.mark.parametrize(
    ("user", "who"),
    [
        ({"username": "a", "password": "b"}, ["Basic YTpi"]),
        ({"token": "t", "as": "bo", "as-groups": ["g", "h"]}, ["Bearer t", "bo", "g", "h"]),
        ({"token": "t"} | plugin("exit 1"), ["Bearer t"]),
    ],
)
def test_each_kind_of_user(user, who, config):
    config(user)
    assert caller() == who


def test_the_servers_certificate_is_checked_as_the_kubeconfig_says(config):
    for cluster in ({"certificate-authority": None}, {"tls-server-name": "other.invalid"}):
        config({"token": "t"}, cluster)
        assert "CERTIFICATE_VERIFY_FAILED" in str(refusal())

    config({"token": "t"}, {"certificate-authority": None, "insecure-skip-tls-verify": True})
    with pytest.warns(match="Unverified HTTPS"):
        assert caller() == ["Bearer t"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[a]", "not laid out as a kubeconfig"),
        ("users: [{name: a}, {name: a}]", "two users named 'a'"),
        ("{current-context: gone}", "no context 'gone'"),
    ],
)
def test_a_faulty_kubeconfig_is_refused(text, words):
    Path(os.environ["KUBECONFIG"]).write_text(text)
    with pytest.raises(SetupError, match=words):
        ask(Cluster(Settings()))


def test_a_plugin_is_told_what_it_asks_for(config, server):
    Path("bin").mkdir()
    Path("bin/plugin").write_text(
        f'#!/bin/sh\necho "[$A, $KUBERNETES_EXEC_INFO]" >told; {printing(token="t")}'
    )
    Path("bin/plugin").chmod(0o755)
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "us"}}
    more = {"command": "work/bin/plugin", "provideClusterInfo": True, "env": [{"name": "A", "value": "1"}]}
    config(plugin("", **more), {"extensions": [extension]})

    ask(Cluster(Settings()))
    told = json.loads(Path("told").read_text())

    assert caller() == ["Bearer t"]
    assert told == json.loads(Path("told").read_text())
    assert told[0] == 1
    assert told[1]["spec"]["cluster"].items() >= {"server": server.url, "config": {"audience": "us"}}.items()


def test_a_plugin_runs_again_only_when_its_credentials_have_expired(config, pem):
    certificate = {"clientCertificateData": pem.cert.read_text(), "clientKeyData": pem.key.read_text()}
    config(plugin(printing(**certificate, expirationTimestamp="2020-01-01T00:00:00.123456789Z")))
    assert current(None) == {"context": "dev", "namespace": "default"}
    assert not Path("runs").exists()
    assert ask(cluster := Cluster(Settings())) == ["certificate"]

    printing(token="new", expirationTimestamp="2999-01-01T00:00:00Z")

    assert ask(cluster) == ask(cluster) == ["Bearer new"]
    assert Path("runs").read_text() == "\n\n"


@pytest.mark.parametrize(
    ("user", "words"),
    [
        (plugin("echo Your session has ended. >&2; exit 3"), "exited with code 3: Your session has ended."),
        (plugin("", command="no-such-plugin", installHint="Get it\nfrom us."), "Get it from us."),
        (plugin("echo a-private-token"), "printed no ExecCredential"),
        (plugin("", interactiveMode="Always"), "needs a terminal"),
    ],
)
def test_a_failed_plugin_is_named_and_nothing_is_sent(user, words, config, server):
    config(user)

    error = refusal()

    assert (error.reason, server.requests) == ("Unauthorized", [])
    assert words in str(error)
    assert "a-private-token" not in str(error)


def test_nobody_is_told_to_sign_in_and_not_to_get_a_role(config, server):
    config({})
    server.answer = lambda _: (403, {"message": 'forbidden: User "system:anonymous" cannot get path'})

    assert refusal().reason == "Unauthorized"


@pytest.mark.parametrize("way", ["http", "socks5", "variable"])
def test_a_private_cluster_is_reached_through_its_proxy(way, config, server, monkeypatch):
    with proxy_to(server) as proxy:
        url = f"socks5://{proxy.address}" if way == "socks5" else f"http://me:p%40ss@{proxy.address}"
        monkeypatch.setenv("HTTPS_PROXY", url)
        monkeypatch.setenv("NO_PROXY", "10.0.0.0/8" if way == "variable" else "*")
        config({"token": "t"}, {"server": PRIVATE, "proxy-url": None if way == "variable" else url})

        assert caller() == ["Bearer t"]

    assert b"cluster.invalid" in proxy.requests[0]
    assert way == "socks5" or base64.b64encode(b"me:p@ss") in proxy.requests[0]


def test_a_proxy_that_refuses_is_named_without_its_password(config, monkeypatch):
    monkeypatch.setattr(apiserver, "_FIRST_CONTACT_TRIES", 1)
    with web_server(lambda _: (407, b"")) as proxy:
        config({"token": "t"}, {"server": PRIVATE, "proxy-url": f"http://me:hunter22@{proxy.address}"})

        message = str(refusal())

    assert f"through the proxy http://me:***@{proxy.address}" in message
    assert "407" in message


def test_a_socks_proxy_names_its_extra(config, server, monkeypatch):
    config({"token": "t"}, {"proxy-url": f"socks5://{server.address}"})
    monkeypatch.setitem(sys.modules, "socks", None)

    with pytest.raises(SetupError, match=r"\[socks\]"):
        ask(Cluster(Settings()))


@pytest.mark.parametrize(
    ("exceptions", "direct", "proxied"),
    [
        ("", "localhost:6443 127.0.0.2 [::1]:6443", "a.example"),
        ("*", "a.example 10.0.0.1", ""),
        ("x, A.example", "a.example b.a.example", "ba.example"),
        (".a.example,*.b.example", "x.a.example x.b.example", "a.example b.example"),
        ("10.0.0.0/8,192.0.2.1,fd00::/8", "10.1.2.3:6443 192.0.2.1 [fd00::1]", "192.0.2.2"),
        ("a.example:6443,[fd00::1]:443", "a.example:6443 [fd00::1]", "a.example [fd00::1]:1"),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(exceptions, direct, proxied, monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy:3128")
    monkeypatch.setenv("no_proxy", exceptions)

    found = {host: proxy_for(f"https://{host}") for host in f"{direct} {proxied}".split()}

    assert found == dict.fromkeys(direct.split()) | dict.fromkeys(proxied.split(), "http://proxy:3128")


def test_a_busy_server_is_left_alone_for_as_long_as_it_asks(config, server, monkeypatch):
    config({"token": "t"})
    waits, answers = [], [(429, {}, ("Retry-After", "5")), (500, {}), (503, {}, ("Retry-After", "7"))]
    monkeypatch.setattr(time, "sleep", waits.append)
    server.answer = lambda _: answers.pop(0) if answers else (200, {"who": "you"})
    assert ask(Cluster(Settings())) == "you"
    assert [wait for wait in waits if wait > 2] == [5, 7]

    answers.append((429, {}, ("Retry-After", "3600")))
    with pytest.raises(SetupError, match="asks to wait 3600 s"):
        ask(Cluster(Settings()))


def test_a_kubeconfig_that_is_not_there_is_named():
    with pytest.raises(SetupError, match=r"no kubeconfig at .*no-kubeconfig\. Name yours in KUBECONFIG"):
        connection.Connection("dev")


def test_a_notebook_is_told_that_its_own_cluster_stands_in_for_a_context(config, monkeypatch, caplog):
    Path("token").touch()
    Path("namespace").write_text("notebooks")
    monkeypatch.setattr(connection, "ACCOUNT", Path.cwd())
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")

    assert current("prod") == {"namespace": "notebooks"} and not caplog.text
    config({})
    assert current("prod") == {"namespace": "notebooks"}
    assert "no context 'prod', so this pod's own cluster is used" in caplog.text
