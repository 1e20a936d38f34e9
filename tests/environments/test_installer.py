"""What real uv adds to an image, and what it leaves alone."""

import shutil

import pytest
from package_index import PackageIndex

from tuneline.environments import installer
from tuneline.environments.bootstrap import Unfit
from tuneline.environments.installer import Package, name_of, packages_in

# Neither its build nor its driver is on any index.
IMAGE = {"flame": Package("2.5+cu124", ['plugin==2.5; extra == "gpu"']), "grid": Package("1.0")}


@pytest.fixture
def install(workspace, monkeypatch):
    (workspace / "bin").mkdir()
    (workspace / "bin" / "uv").symlink_to(shutil.which("uv"))
    monkeypatch.setattr(installer, "WORKSHOP", workspace)

    def installed(*wanted, **preferred):
        installer.install(workspace / "layer", wanted, IMAGE, set(map(name_of, wanted)), preferred)
        return {name: package.version for name, package in packages_in(["layer"]).items()}

    with PackageIndex() as index:
        for name, version, *requires in [
            ("flame", "2.9"),
            ("plugin", "2.5"),
            ("vision", "0.5", "flame==2.5", "grid"),
            ("vision", "0.9", "flame==2.9", "grid"),
            ("grid", "2.0"),
            ("tables", "1.0", "grid>=2"),
        ]:
            index.add(name, version, *requires)
        monkeypatch.setenv("TUNELINE_PACKAGE_INDEX", index.url)
        yield installed


@pytest.mark.parametrize(
    ("wanted", "added"),
    [
        (["vision"], {"vision": "0.5"}),
        (["vision", "flame"], {"vision": "0.5"}),
        (["flame==2.5", "grid"], {}),
        (["flame[gpu]"], {"plugin": "2.5"}),
        (["grid>=2"], {"grid": "2.0"}),
        (["tables", "grid"], {"tables": "1.0", "grid": "2.0"}),
    ],
)
def test_the_images_builds_stay_unless_a_requirement_names_them_and_needs_another(install, wanted, added):
    assert install(*wanted) == added


def test_a_preferred_version_gives_way_to_the_image(install):
    assert install("vision", "flame", vision="0.9") == {"vision": "0.5"}


def test_a_conflict_with_the_image_is_told_in_the_resolvers_words(install):
    with pytest.raises(Unfit, match=r"(?s)No solution found.*grid>=2.*image's grid may be replaced only if"):
        install("tables")


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        (["compass @ git+https://code.invalid/compass"], "image that has git"),
        (["--find-links ${WHEELS}", "absent"], "no variable WHEELS"),
    ],
)
def test_what_only_the_users_machine_has_is_named(install, monkeypatch, wanted, words):
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(Unfit, match=words):
        install(*wanted)
