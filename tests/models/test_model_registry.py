"""The registry: what is promoted, what is kept, and what survives rivals and crashes."""

import json
import math
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import pytest
from disk_events import disk_events
from helpers import cli, cli_json

from tuneline.errors import InputError, NotFound, SetupError
from tuneline.models import ModelRegistry, current_path
from tuneline.store import Store

MODEL = Path(".tuneline/models/m")


@pytest.fixture
def registry():
    return ModelRegistry()


def add(registry, score, **fields):
    folder = Path(f"model-{score}")
    folder.mkdir(exist_ok=True)
    (folder / "weights").write_text(str(score))
    return registry.add("m", folder, metrics={"score": score}, **fields).number


def offer(registry, score, **rule):
    return registry.promote("m", add(registry, score), metric="score", **rule)


def weights():
    return (current_path("m") / "weights").read_text()


@pytest.mark.parametrize(
    ("old", "new", "rule", "outcome"),
    [
        (0.2, 0.3, {}, "promoted"),
        (0.2, 0.2, {}, "kept"),
        (0.2, 0.1, {}, "kept"),
        (0.2, 0.3, {"margin": 0.1}, "promoted"),
        (0.2, 0.29, {"margin": 0.1}, "kept"),
        (0.2, 0.1, {"direction": "minimize"}, "promoted"),
        (0.2, 0.3, {"direction": "minimize"}, "kept"),
        (0.2, math.nan, {}, "kept"),
        (0.2, math.inf, {}, "kept"),
    ],
)
def test_only_a_model_that_is_better_by_the_margin_becomes_current(registry, old, new, rule, outcome):
    offer(registry, old)
    assert offer(registry, new, **rule).outcome == outcome
    assert weights() == str(new if outcome == "promoted" else old)
    assert len(registry.versions("m")) == 2


def test_the_current_model_is_measured_anew_when_a_way_is_given(registry):
    offer(registry, 0.9)
    assert offer(registry, 0.5, score_current=lambda old: {"score": 0.4}).outcome == "promoted"


def test_a_run_that_loses_the_race_is_compared_with_the_winner(registry):
    offer(registry, 1)
    compared = []

    def measure(current):
        compared.append(current.number)
        if len(compared) == 1:
            offer(registry, 9)
        return current.metrics

    assert offer(registry, 5, score_current=measure).outcome == "kept"
    assert (compared, weights()) == ([1, 3], "9")


def test_of_many_runs_at_once_the_best_ends_up_current_and_none_is_lost():
    scores = [3, 11, 7, 1, 12, 5, 9, 2, 8, 4, 10, 6]
    with ThreadPoolExecutor(len(scores)) as pool:
        list(pool.map(lambda score: offer(ModelRegistry(), score), scores))
    registry = ModelRegistry()
    assert weights() == "12"
    assert sorted(version.metrics["score"] for version in registry.versions("m")) == sorted(scores)
    assert sorted(decision.candidate for decision in registry.decisions("m")) == list(range(1, 13))


PROMOTE_AND_DIE = """
import os, signal, sys
from tuneline.models import ModelRegistry

writes = int(sys.argv[1])

def die_before_a_write(frame, event, argument):
    global writes
    if frame.f_code.co_qualname in ("Store.put", "Store.create") and (writes := writes - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)

registry = ModelRegistry()
sys.settrace(die_before_a_write)
version = registry.add("m", "better", metrics={"score": 2}, key="step")
registry.promote("m", version.number, metric="score", recipe="new")
"""


def test_kill_9_before_any_write_of_a_promotion_loses_nothing_and_a_retry_completes_it(registry):
    offer(registry, 1, recipe="old")
    Path("better").mkdir()
    for name in ("weights", "vocabulary"):
        Path("better", name).write_text("2")

    writes = 0
    while (code := subprocess.run([sys.executable, "-c", PROMOTE_AND_DIE, str(writes)]).returncode) == -9:
        assert (weights(), registry.last_decision("m").recipe) == ("1", "old")
        writes += 1
    assert (code, writes) == (0, 6)
    assert (weights(), (current_path("m") / "vocabulary").read_text()) == ("2", "2")
    assert [version.number for version in registry.versions("m")] == [1, 2]


def test_repeating_a_promotion_does_not_undo_a_rollback(registry):
    offer(registry, 1)
    first = offer(registry, 2, recipe="r")
    assert registry.rollback("m").recipe == "r"
    again = registry.promote("m", 2, metric="score")
    assert (first.outcome, again.outcome, again.current, weights()) == ("promoted", "kept", 1, "1")
    assert "rollback m --to 2" in again.message
    assert len(registry.decisions("m")) == 3

    assert (registry.promote("m", 2).outcome, weights()) == ("promoted", "2")  # With no metric, in any case.


def test_the_history_tells_each_event_with_its_versions_origin(registry):
    registry.promote("m", add(registry, 1, data_fingerprint="abc", run_id="run-1"))
    for score in (0, 2):
        offer(registry, score)
    registry.rollback("m")

    events = cli_json("models history", "m")["events"]
    assert [(each["event"], each["version"]) for each in events] == [
        *[("trained", 1), ("promoted", 1), ("trained", 2), ("rejected", 2)],
        *[("trained", 3), ("promoted", 3), ("rolled back", 1)],
    ]
    assert (
        events[-1].items() >= {"metrics": {"score": 1}, "data_fingerprint": "abc", "run_id": "run-1"}.items()
    )
    assert "in place of version 3" in cli("models", "history", "m").stdout.splitlines()[-1]
    with pytest.raises(NotFound, match="Did you mean 'm'"):
        registry.history("mm")


def test_an_export_is_whole_or_absent_and_replaces_nothing_unasked(registry, monkeypatch):
    for score in (1, 2):
        offer(registry, score)
    assert cli_json("models export", "m", "out/served")["version"] == 2
    Path("out/served/stale").touch()
    for target, words in [("out/served", "--overwrite"), (".tuneline/x", "the store"), (".", "the store")]:
        with pytest.raises(InputError, match=words):
            registry.export("m", target, 1)

    with monkeypatch.context() as patch:
        patch.setattr("tuneline.models.model_export.sync_path", lambda path: os.stat("no such file"))
        with pytest.raises(SetupError, match="Cannot export"):
            registry.export("m", "out/served", 1, overwrite=True)
    assert (os.listdir("out"), Path("out/served/weights").read_text()) == (["served"], "2")

    registry.export("m", "out/served", 1, overwrite=True)
    assert (os.listdir("out/served"), Path("out/served/weights").read_text()) == (["weights"], "1")


@pytest.mark.cluster
def test_an_export_to_a_bucket_takes_the_place_of_one_that_was_cut_short(kubernetes):
    registry = ModelRegistry()
    offer(registry, 1)
    target = Store(f"{kubernetes.settings.store}/served", endpoint=kubernetes.settings.store_endpoint)
    for key in ("TUNELINE_INCOMPLETE", "half"):
        target.put(key, b"")

    registry.export("m", target.url)

    assert (target.list(""), target.get("weights")) == (["weights"], b"1")
    with pytest.raises(InputError, match="not empty"):
        registry.export("m", target.url)


@pytest.mark.cluster
def test_an_export_to_a_bucket_that_is_interrupted_puts_back_what_was_there(kubernetes, monkeypatch):
    registry = ModelRegistry()
    offer(registry, 1)
    target = Store(f"{kubernetes.settings.store}/kept", endpoint=kubernetes.settings.store_endpoint)
    before = {"notes": b"mine", "weights": b"0"}
    for key, data in before.items():
        target.put(key, data)
    put = Store.put

    def interrupted(store, key, data, **options):
        put(store, key, data, **options)
        if target.get("weights") == b"1":
            raise KeyboardInterrupt

    monkeypatch.setattr(Store, "put", interrupted)
    with pytest.raises(KeyboardInterrupt):
        registry.export("m", target.url, overwrite=True)

    assert {key: target.get(key) for key in target.list("")} == before


def test_the_command_line_lists_and_rolls_back_past_versions_that_were_never_current(registry):
    params = {"lr": 2.0, "units": 3, "note": "007"}
    registry.promote("m", add(registry, 1, params=params, data_fingerprint="abc", run_id="run-1"))
    for score in (0, 2, 3):
        offer(registry, score)
    (model,) = cli_json("models list")["models"]
    first = model["versions"][0]
    assert (model["current"], first["data_fingerprint"], first["run_id"]) == (4, "abc", "run-1")
    assert json.dumps(first["params"]) == json.dumps(params)

    assert cli_json("models rollback", "m")["current"] == 3
    assert registry.rollback("m").current == 1
    assert "--to" in cli("models", "rollback", "m", code=2).stderr
    assert registry.rollback("m", to=2).current == 2
    assert [line.split()[1] for line in cli("models", "list").stdout.splitlines()[1:]] == [
        "1",
        "2*",
        "3",
        "4",
    ]


def test_mistakes_are_named_and_change_nothing(registry):
    offer(registry, 1)
    Path("empty").mkdir()
    with pytest.raises(InputError, match="holds no file"):
        registry.add("m", "empty")
    with pytest.raises(InputError, match="Did you mean 'score'"):
        registry.promote("m", add(registry, 2), metric="scor")
    with pytest.raises(InputError, match="margin"):
        offer(registry, 3, margin=-1)
    with pytest.raises(NotFound, match="no version 9"):
        registry.rollback("m", to=9)
    with pytest.raises(NotFound, match="No model 'other'"):
        current_path("other")
    with pytest.raises(InputError, match="not a valid model name"):
        current_path("../m")
    assert weights() == "1"


def test_files_version_and_pointer_reach_the_disk_in_that_order(registry, workspace):
    with disk_events() as events:
        offer(registry, 1)
    version, pointer = (workspace / MODEL / kind / "000001.json" for kind in ("versions", "pointer"))
    files = current_path("m")
    assert {files / "weights", files, files.parent, version} <= events.before_name(version)
    assert {version.parent, pointer} <= events.before_name(pointer)
    assert {pointer.parent, workspace / MODEL} <= events.after_name(pointer)
    offer(registry, 2)
    with disk_events() as events:
        registry.rollback("m")
    assert pointer.with_stem("000003") in events.before_name(pointer.with_stem("000003"))


def test_a_new_version_reads_no_more_records_for_there_being_many(registry, monkeypatch):
    read, get = [], Store.get
    monkeypatch.setattr(Store, "get", lambda store, key: read.append(key) or get(store, key))
    counts = []
    for score in range(20):
        read.clear()
        registry.promote("m", add(registry, score, key=f"step {score}"), metric="score")
        counts.append(len(read))
    assert counts[-1] == counts[1] <= 4
    read.clear()
    assert (add(registry, 3, key="step 3"), len(read)) == (4, 4)


def test_one_key_gives_one_version_among_rivals_and_in_a_store_without_bookmarks(registry):
    add(registry, 1, key="old")
    shutil.rmtree(MODEL / "keys")
    keys = ["old", "a", "b"] * 4
    with ThreadPoolExecutor(len(keys)) as pool:
        added = set(pool.map(lambda key: (key, ModelRegistry().add("m", "model-1", key=key).number), keys))
    assert added in ({("old", 1), ("a", 2), ("b", 3)}, {("old", 1), ("a", 3), ("b", 2)})
    for bookmark in (MODEL / "keys").iterdir():
        bookmark.write_text("")
    assert add(registry, 1, key="old") == 1
    assert len(os.listdir(MODEL / "files")) == 3


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', "\0" * 50, '{"format": 99}'])
def test_a_damaged_record_is_named_and_hides_nothing_else(registry, text, caplog):
    for score in (1, 2, 3):
        offer(registry, score)
    for kind in ("versions", "pointer"):
        (MODEL / kind / "000002.json").write_text(text)
        (MODEL / kind / "000001 copy.json").write_text("")
    shutil.copytree(MODEL, MODEL.with_name("m copy"))
    assert [each.number for each in registry.versions("m")] == [1, 3]
    assert [each.number for each in registry.decisions("m")] == [1, 3]
    assert registry.names() == ["m"]
    assert all(name in caplog.text for name in ("versions/000002.json", "pointer/000002.json", "m copy"))
    assert (offer(registry, 4).current, len(registry.describe("m")["warnings"])) == (4, 2)


@pytest.mark.parametrize("kind", ["pointer", "versions"])
def test_no_other_model_is_served_in_place_of_a_damaged_one_until_it_is_named(registry, kind):
    for score in (1, 2):
        offer(registry, score)
    registry.promote("other", registry.add("other", "model-1").number)
    (MODEL / kind / "000002.json").write_text("")
    for call in (weights, lambda: offer(registry, 3)):
        with pytest.raises(SetupError, match=r"000002.json is damaged.*rollback m --to N"):
            call()
    listed = cli("models", "list", "--json")
    current = [model["current"] for model in json.loads(listed.stdout)["models"]]
    assert current == [None if kind == "pointer" else 2, 1] and "000002.json is damaged" in listed.stderr
    registry.rollback("m", to=1)
    assert (weights(), offer(registry, 4).current) == ("1", 4)


def test_a_version_that_is_lost_is_neither_served_nor_replaced_by_the_next(registry):
    offer(registry, 1)
    shutil.rmtree(current_path("m"))
    with pytest.raises(SetupError, match="files of version 1 are gone"):
        current_path("m")
    (MODEL / "versions/000001.json").unlink()
    assert add(registry, 2) == 2


def test_links_are_kept_as_what_they_lead_to_and_what_is_left_out_is_named(registry, caplog):
    Path("shards").mkdir(), Path("model").mkdir()
    Path("shards/0").write_text("zero")
    Path("model/gone").symlink_to("nowhere")
    with pytest.raises(InputError, match=r"holds no file.*links to nowhere"):
        registry.add("m", "model")
    Path("model/shards").symlink_to("../shards")
    Path("latest").symlink_to("model")
    registry.promote("m", registry.add("m", "latest").number)
    shutil.rmtree("shards")
    assert (current_path("m") / "shards/0").read_text() == "zero"
    assert caplog.text.count("gone is left out") == 1


def test_a_credential_among_the_params_is_not_stored(registry):
    add(registry, 1, params={"db": "postgres://me:hunter2hunter2@host/db", "api_key": "k1", "lr": 0.1})
    assert registry.version("m", 1).params == {"db": "postgres://me:***@host/db", "api_key": "***", "lr": 0.1}


def test_numpys_numbers_are_numbers(registry):
    offer(registry, numpy.float32(0.5))
    number = numpy.int64(add(registry, numpy.int32(2)))
    assert registry.promote("m", number, metric="score", margin=numpy.float32(1)).history == [1, 2]
    assert registry.rollback("m", to=numpy.int64(1)).history == [1]


WRONG = {
    "a valid model name": lambda r: r.versions(None),
    "path is of type int": lambda r: r.add("m", 3),
    "name of a file": lambda r: r.add("m", ""),
    "params is of type list": lambda r: r.add("m", "model-1", params=[1]),
    "A key of params": lambda r: r.add("m", "model-1", params={1: 2}),
    "JSON values": lambda r: r.add("m", "model-1", params={"a": object()}),
    r"metrics\['a'\] is of type str. Give a number": lambda r: r.add("m", "model-1", metrics={"a": "0.9"}),
    "not one number": lambda r: r.add("m", "model-1", metrics={"a": numpy.ones(2)}),
    "run_id is of type int": lambda r: r.add("m", "model-1", run_id=7),
    "number is of type Version": lambda r: r.promote("m", r.version("m", 2)),
    "number is of type NoneType": lambda r: r.promote("m", None),
    "margin is of type str": lambda r: r.promote("m", 2, margin="1"),
    "recipe is of type NoneType": lambda r: r.promote("m", 2, recipe=None),
    "Give a function": lambda r: r.promote("m", 2, score_current={}),
    "returned a value of type float": lambda r: r.promote(
        "m", 2, metric="score", score_current=lambda _: 0.1
    ),
    "to is of type bool": lambda r: r.rollback("m", True),
    "version is of type int": lambda r: r.uri(1),
    "cache is of type NoneType": lambda r: current_path("m", cache=None),
    "profile is of type list": lambda r: ModelRegistry([]),
}


@pytest.mark.parametrize("words", WRONG)
def test_a_wrong_type_is_refused_and_nothing_is_stored(registry, words):
    offer(registry, 1), add(registry, 2)
    before = sorted(MODEL.rglob("*"))
    with pytest.raises(InputError, match=words):
        WRONG[words](registry)
    assert sorted(MODEL.rglob("*")) == before
