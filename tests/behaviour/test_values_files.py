"""Conditions, goals and warm starts, said in a values file and on the command line."""

import json
from pathlib import Path

from helpers import cli
from katib_bench import UNPRIVILEGED, container_of

import tuneline

VALUES = """\
command: >-
  show() { for word; do echo "got <$word>"; done; echo "accuracy=$# size=$#"; }; show
objectives: {accuracy: maximize, size: minimize}
constraints: [size < 3]
parameters:
  optimizer: [adam, sgd]
  schedule: {list: [flat, warm up], when: {optimizer: sgd}}
  ramp: {min: 1, max: 2, when: {schedule: warm up}}
"""


def test_a_values_file_searches_a_conditional_space_for_several_goals(backend, request):
    image = request.getfixturevalue("kubernetes").settings.image if backend == "kubernetes" else "unused"
    Path("values.yaml").write_text(VALUES)
    manifest = json.loads(
        cli("render", "grid", "--json", "--values=values.yaml", f"--set=image={image}").stdout
    )
    container_of(manifest)["securityContext"] = UNPRIVILEGED
    Path("search.json").write_text(json.dumps(manifest))

    printed = cli("tune", "search.json", "--id=first").stdout
    handle = tuneline.attach("first")
    result = handle.result()
    assert sorted(len(trial.params) for trial in result.trials) == [1, 2, 3, 3] and result.status.total == 4
    for trial in result.trials:
        words = [line for line in handle.logs(trial.name).splitlines() if line.startswith("got")]
        assert words == [f"got <--{name}={value}>" for name, value in trial.params.items()]
    assert result.params == {"optimizer": "sgd", "schedule": "flat"}
    assert printed.count("SUCCEEDED (not feasible)") == 2
    assert "size < 3 (broken by 2)\nfront of 2" in printed and "accuracy=1 size=1 (optimizer=adam)" in printed
    assert cli("status", "first").stdout == printed

    flags = ["--warm-start=first", "--constraint=size < 2", "--objective=accuracy=maximize"]
    second = json.loads(cli("tune", "search.json", "--json", *flags).stdout)
    assert (second["constraints"], second["objectives"]) == (
        ["size < 3", "size < 2"],
        {"accuracy": "maximize"},
    )
    assert second["params"] == {"optimizer": "adam"}
    assert [each.id for each in tuneline.attach(second["id"]).run.spec.warm_start] == ["first"]
