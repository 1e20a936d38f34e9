"""Profiles: each is read rightly, or refused with its cause."""

from pathlib import Path

import pytest
from helpers import cli_json

from tuneline.errors import InputError
from tuneline.settings import Settings, load_settings

PROFILES = (
    'default_profile = "a"\n[profiles.a]\nnamespace = "équipe"\n'
    'store = "my störe"\n[profiles.b]\nimage = "b"\n'
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_profile_in_any_encoding(encoding, workspace, monkeypatch):
    folder = workspace / "mes projets é" / "sub"
    folder.mkdir(parents=True)
    (folder.parent / "tuneline.toml").write_bytes(PROFILES.replace("\n", " \r\n\t").encode(encoding))
    monkeypatch.chdir(folder)
    settings = load_settings()
    assert (settings.namespace, settings.store) == ("équipe", str(folder.parent / "my störe"))


def test_an_argument_beats_the_environment_which_beats_the_profile(monkeypatch):
    Path("tuneline.toml").write_text(PROFILES)
    monkeypatch.setenv("TUNELINE_NAMESPACE", "env")
    assert (load_settings().namespace, load_settings(namespace="flag").namespace) == ("env", "flag")
    assert (load_settings("b").image, load_settings("b").backend) == ("b", "local")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'namspace = "x"', "Did you mean 'namespace'"),
        (b'backend = "k8s"', "'local' or 'kubernetes'"),
        (b"store = ", "not valid TOML"),
        (b'store = "caf\xe9"', "tuneline.toml:1: this is not UTF-8"),
        (b'default_profile = "x"', "No profile is named 'x'"),
        (b"#" * (2 << 20), "larger than 1 MiB"),
        (b'store = "ftp://host/x"', "s3://"),
        (rb'store = "data\new"', "single quotes"),
        (rb'store = "C:\Users"', "single quotes"),
        ('\nstore =\u00a0"x"'.encode(), "line 2, column 8). Replace the no-break space"),
        ("store = \u201cx\u201d".encode(), "left double quotation mark"),
        (b'```toml\nstore = "x"\n```', "Remove the ```"),
        (b'store = "x"\nstore = "y"', "once"),
        (b'default_profile = "GKE"\n[profiles.gke]', "Did you mean 'gke'"),
        (b"poll_interval = true", "should be a number"),
    ],
    ids=range(15),
)
def test_a_bad_profile(content, words):
    Path("tuneline.toml").write_bytes(content)
    assert words in cli_json("list", code=2)["error"]["message"]


@pytest.mark.parametrize("name", [*Settings.model_fields, "profile"])
def test_a_wrong_type_is_refused(name):
    for value in (object(), [object()], {"a": object()}, -1, float("nan"), "a\0b"):
        with pytest.raises(InputError, match=name):
            load_settings(**{name: value})


def test_an_empty_store_is_not_the_current_folder():
    with pytest.raises(InputError, match="store is empty"):
        load_settings(store="")


@pytest.mark.parametrize(
    ("store", "words"), [("runs ", "space at one end"), ("ru\u200bns", "zero width space")]
)
def test_a_character_that_cannot_be_seen_gets_a_warning(store, words, caplog):
    assert load_settings(store=store).store.endswith(store) and words in caplog.text
