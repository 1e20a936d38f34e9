"""A step's lines are shown once each and whole, however they reach its file."""

import os
from pathlib import Path

import pytest

from tuneline.kubeflow.local.step_logs import StepLogs, raw_log


def test_a_long_log_that_arrives_in_pieces_is_kept_whole_and_masked(capsys):
    secret = os.environ["AWS_SECRET_ACCESS_KEY"]
    lines = [f"line {number} é {secret}" for number in range(5000)]
    data, logs = "\n".join(lines).encode(), StepLogs(Path("run"))
    with raw_log(Path("run"), "train.2").open("wb", buffering=0) as raw:
        for start in range(0, len(data), 70_001):
            raw.write(data[start : start + 70_001])
            logs.relay()
    logs.close()
    expected = [line.replace(secret, "***") for line in lines]
    assert Path("run/logs/train.log").read_text(encoding="utf-8").splitlines() == expected
    assert capsys.readouterr().err.splitlines() == [f"[train] {line}" for line in expected]
    assert expected[-1] in logs.failure("train.2")


@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        ("no good\n", "no good"),
        ("epoch 1\nValueError: seven\n", "Its last lines were:\nepoch 1\nValueError: seven"),
        ("epoch 1\ntuneline: No data.\nGive some.\n", "No data.\nGive some."),
    ],
)
def test_a_steps_earlier_output_is_not_given_as_the_cause(tmp_path, printed, cause):
    logs = StepLogs(tmp_path)
    raw_log(tmp_path, "train").write_text(f"started\n{printed}")
    logs.close()
    assert logs.failure("train").startswith(f"at the step train: {cause}\nIts log")
