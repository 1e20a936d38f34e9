"""Env files: each is read as it was written, or refused with the line's number."""

from pathlib import Path

import pytest

from tuneline.env_files import read_env_file
from tuneline.errors import InputError

SECRET = "s3cr3tValue0123456789abc"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_env_file_is_read_as_written(encoding, caplog):
    lines = ["# note", "", "export A=1", "B = two words # note", "C='$HOME #é'", 'D="x\\ny"', "E=", "F=a#b=c"]
    Path(".env").write_bytes("\r\n".join([*lines, 'G="one', 'two"']).encode(encoding))
    expected = {"A": "1", "B": "two words", "C": "$HOME #é", "D": "x\ny", "E": "", "F": "a#b=c"}
    assert read_env_file(".env") == expected | {"G": "one\ntwo"} and not caplog.text


def test_a_reference_is_kept_with_a_warning(caplog):
    Path(".env").write_text("A=1\nB=${A}/x\n")
    assert read_env_file(".env")["B"] == "${A}/x" and ".env:2: $ is not expanded" in caplog.text


@pytest.mark.parametrize("line", ["{}", "A: {}", 'A="{}', "A={}\0", "set A={}", "$env:A={}", "={}", "A=“{}”"])
def test_a_bad_line_is_named_and_not_shown(line):
    Path(".env").write_text(f"GOOD=1\n\n\n{line.format(SECRET)}\nLAST=1\n")
    with pytest.raises(InputError, match=r"^\.env:4: ") as error:
        read_env_file(".env")
    assert SECRET not in str(error.value)


@pytest.mark.parametrize("path", ["missing", ".", "a\0b", 3, b".env", [".env"], {"A": SECRET}])
def test_a_bad_path_is_refused(path):
    with pytest.raises(InputError) as error:
        read_env_file(path)
    assert SECRET not in str(error.value)


def test_a_pasted_character_and_an_empty_file_get_a_warning(caplog):
    Path(".env").write_text(f"A={SECRET}\u200b\n")
    assert read_env_file(".env") == {"A": f"{SECRET}\u200b"}
    assert ".env:1: the value has a zero width space" in caplog.text and SECRET not in caplog.text
    Path(".env").write_text("# A=1\n")
    assert read_env_file(".env") == {} and "sets no variable" in caplog.text
