"""Logs as programs write them, and the values and doubts that they give."""

import io
import math
import re

import pytest
from helpers import REPO
from hypothesis import given
from hypothesis import strategies as st

from tuneline.errors import InputError
from tuneline.printed import LogScanner, check_pattern, metric_names
from tuneline.records import Collector


def scan(log, objective="loss", **collector):
    """The values that count, by metric, and the objective's doubts."""
    scanner = LogScanner(Collector(**collector), objective)
    found = [*scanner.feed(log.encode()), *scanner.finish()]
    values = {}
    for name in {each.name for each in found}:
        nearest = min(each.distance for each in found if each.name == name)
        values[name] = [e.value for e in found if (e.name, e.distance) == (name, nearest)]
    return values, scanner.doubts.get(objective, [])


def objective_of(log, objective="loss", **collector):
    values, doubts = scan(log, objective, **collector)
    return values.get(objective), doubts


@pytest.mark.parametrize(
    "line",
    [
        "loss=0.25",
        "loss = 2.5e-1, done",
        "loss=.25.",
        "epoch=1|loss=0.25|acc=0.9",
        "epoch=1,loss=0.25;acc=0.9",
        "epoch=1/loss=0.25",
        "[loss=0.25]",
        "Training...loss=0.25",
        "-----loss=0.25-----",
        "Result(epoch=3, loss=0.25)",
        "loss: 0.25",
        "**loss**: 0.25",
        "loss=(0.25)",
        "loss: 0.25 | ERROR: 0.5",
        "config=base.yaml loss=0.25",
        "loss=0.25 (best loss=0.1)",
        "train.py:3: UserWarning: slow\n  loss = 0.5 * error\nloss: 0.25",
        "loss:0.25",
        "loss :\t0.25",
        "Loss: 0.2500",
        "Final loss: 0.25 ± 0.01",
        "Epoch 3: loss: 0.25 (took 3s)",
        "loss=tensor(0.2500)",
        "loss=tensor(0.2500, device='cuda:0', grad_fn=<MseLossBackward0>)",
        "loss: tensor([[2.5000e-01]])",
        "loss=np.float32(0.25)",
        "loss=Array(0.25, dtype=float32)",
        "loss: tf.Tensor(0.25, shape=(), dtype=float32)",
        "loss=<tf.Tensor: shape=(), dtype=float32, numpy=0.25>",
        '{"epoch": 1, "loss": 0.25}',
        '{"loss":0.25,"history":[1,2]}',
        '{"loss": "0.25"}',
        '{"level": "INFO", "message": "loss=0.25"}',
        '{"config": {"loss": 3}, "loss": 0.25}',
        '{\n  "params": {\n    "loss": 3\n  },\n  "loss": 0.25\n}',
        "{'loss': np.float64(0.25), 'grad_norm': 1.2, 'epoch': 0.5}",
        "INFO:train:loss=0.25",
        "2025-01-02 10:11:12,345 - train - INFO - loss: 0.25",
        "I0102 10:11:12.345678 140 train.py:12] loss=0.25",
        "\x1b[1;32mloss\x1b[0m: \x1b[38;5;2m0.25\x1b(B\x1b[m",
        "4/4 - 0s - 12ms/step - accuracy: 0.9 - loss: 0.2500 - val_loss: 0.7",
        "4/4 [==============================] - 0s 1ms/step - loss: 0.2500",
        "train/loss=9 train_loss=9 reg-loss=9 model.loss=9 loss/train=9 loss_scale=9 loss=0.25",
        "python train.py --loss=3\nloss: 0.25",
        "Namespace(lr=0.1, loss=0)\nloss=0.25",
        "TrainConfig(lr=0.1, loss=0)\nloss: 0.25",
        "Config: {'loss': 0}\nloss: 0.25",
        "Settings:\n  model:\n    loss: 0\nloss: 0.25",
        "loss='mse'\nloss=None\nloss: 0.25",
        "loss: 0.25\nSaved epoch=1-loss=0.20.ckpt",
        "loss: 0.9\nloss: 0.1\nloss=0.25",
        "train loss=0.01\n[tuneline] loss=0.25\nloss=0.1",
    ],
)
@pytest.mark.parametrize("end", ["", "\n", "\r\n"])
def test_a_plain_statement_is_read_without_a_doubt(line, end):
    assert objective_of(line.replace("\n", end or "\n") + end) == ([0.25], [])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1,234.5", 1234.5),
        ("-1,234,567", -1234567),
        ("1_000", 1000),
        ("1.e-05", 1e-5),
        ("1E+3", 1000),
        ("\u22120.5", -0.5),
        ("93.5%", 93.5),
        ("$12.50", 12.5),
        ("9900/10000 (99%)", 0.99),
        ("tensor(3.)", 3),
        ("[3.]", 3),
        ("-inf", -math.inf),
        ("Infinity", math.inf),
        ("NaN", math.nan),
        ("tensor(nan)", math.nan),
    ],
)
def test_numbers(text, value):
    assert objective_of(f"loss={text}\n") == ([pytest.approx(value, nan_ok=True)], [])


@pytest.mark.parametrize(
    ("objective", "log", "values"),
    [
        ("val_loss", "Epoch 1/3 | Train Loss: 0.1 | Val Loss: 0.5", [0.5]),
        ("val loss", "train loss=0.1 val loss=0.5", [0.5]),
        ("val_acc", "train loss=0.1 acc=0.9 val loss=0.3 acc=0.5", [0.5]),
        ("val_loss", "loss (train): 0.1, loss (val): 0.5", [0.5]),
        ("val_loss", "[train] step 1 loss=0.1\n(val) step 1 loss=0.5", [0.5]),
        ("val_loss", '{"train": {"loss": 0.1}, "val": {"loss": 0.5}}', [0.5]),
        ("val_loss", '{"loss": 0.1, "split": "train"}\n{"loss": 0.5, "split": "val"}', [0.5]),
        ("val/loss", "train/loss=0.1 val/loss=0.5", [0.5]),
        ("validation_loss", "Training:\n  loss: 0.1\nValidation:\n  loss: 0.5\nloss: 0.2", [0.5]),
        ("test_loss", "Train Epoch: 1 [0/600 (0%)]\tLoss: 2.3\nTest set: Average loss: 0.5", [0.5]),
        ("mean_squared_error", "Mean squared error: 0.5\nMean absolute error: 0.1", [0.5]),
        ("val_acc", "val Loss: 0.3 Acc: 0.5\nBest val Acc: 0.9", [0.5]),
        ("f1", "F1: 0.5", [0.5]),
        ("recall@10", "recall@1=0.1 recall@10=0.5", [0.5]),
        ("validation_1-rmse", "[0]\tvalidation_0-rmse:0.1\tvalidation_1-rmse:0.50000", [0.5]),
        ("valid_1_l2", "[1]\tvalid_0's l2: 0.1\tvalid_1's l2: 0.5", [0.5]),
        ("valid_0's l2", "[1]\ttraining's l2: 0.1\tvalid_0's l2: 0.5", [0.5]),
        ("auc", "[1]\tvalid_0's auc: 0.4\n[2]\tvalid_0's auc: 0.5", [0.4, 0.5]),
        ("errors", "errors:3", [3]),
        ("loss", "train/loss=0.1 val_loss=0.2 [0]\ttrain-loss:0.3", None),
    ],
)
def test_a_name_finds_its_own_numbers(objective, log, values):
    assert objective_of(log, objective) == (values, [])


@pytest.mark.parametrize(
    ("log", "values", "quote"),
    [
        ("train loss=0.01\nval loss=0.5", [0.5], "train loss=0.01"),
        ("train:loss=0.01 validation:loss=0.5", [0.5], "train:loss=0.01 validation:loss=0.5"),
        ("Train loss: 0.01\nTest loss: 0.5", [0.5], "Train loss: 0.01"),
        ("4/4 - 0s - loss: 0.01\ntest loss=0.5", [0.5], "loss: 0.01"),
        ("test loss=0.1\nval loss=0.5", [0.5], "test loss=0.1"),
        ("loss=0.5\nval loss=0.1", [0.5], "val loss=0.1"),
        ("Baseline loss: 0.1\nloss: 0.5", [0.5], "Baseline loss: 0.1"),
        ("generator loss=1\ncritic loss=2", [1, 2], "critic loss=2"),
        ("[1]\ttraining's loss: 0.1\tvalid_1's loss: 0.5", [0.5], "valid_1's loss: 0.5"),
        ("epoch 1 train loss=0.5", [0.5], "epoch 1 train loss=0.5"),
        ("val batch loss=1\nval mean loss=2", [1, 2], "val mean loss=2"),
        ("loss=1 | loss=2", [1, 2], "loss=1 | loss=2"),
        ("loss=50%\nloss=0.5", [50, 0.5], "loss=50%"),
        ("loss=0,5", [0.5], "loss=0,5"),
        ("loss=1,234", [1234], "loss=1,234"),
        ("loss=0.1/0.5", [0.1], "loss=0.1/0.5"),
        ("loss: 0.1 (0.5)", [0.1], "loss: 0.1 (0.5)"),
        ("loss=0.9\nloss=tensor([0.1, 0.2])", [0.9], "tensor([0.1, 0.2])"),
        ("loss=900\nloss=1.2k", [900], "loss=1.2k"),
        ("Namespace(loss=0)", [0], "Namespace(loss=0)"),
        ("lr=0.1 loss=0\nloss: 0.9\nloss: 0.5", [0], "lr=0.1 loss=0"),
        ("Epoch 1/1\n9/9 - 1s - loss: 0.5\n2/2 - 0s - loss: 0.1", [0.5], "2/2 - 0s - loss: 0.1"),
        ("x " * 5000 + "loss=0,5 " + "y " * 5000, [0.5], "x loss=0,5 y"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_guess_comes_with_the_line(log, values, quote):
    found, (doubt,) = objective_of(log)
    assert found == values
    assert quote in doubt and len(doubt) < 500


def test_other_metrics_are_kept_and_noise_is_not():
    log = (
        "2025-01-02T10:11:12 on cuda:0, localhost:8080, train.py:12\nKeyError: 3\nv=1.2.3 t=5s at=10:11\n"
        "Train Loss: 0.1 | val acc=0.9 | lr=1e-3\n"
    )
    assert metric_names(log) == ["acc", "lr", "train_loss", "val_acc"]


def test_further_metrics_are_found_as_the_objective_is():
    scanner = LogScanner(Collector(), "accuracy", ["model_size"])
    assert ("model_size", 1200) in [(each.name, each.value) for each in scanner.feed(b"Model size: 1,200\n")]
    assert "Model size: 1,200" in scanner.doubts["model_size"][0]


def bars(summary, *, leave=True, nested=False):
    """What tqdm writes over two epochs."""
    tqdm = pytest.importorskip("tqdm").tqdm
    log, epochs = io.StringIO(), [[0.9, 0.01, 0.8], [0.7, 0.02, 0.6]]
    for losses in tqdm(epochs, file=log, mininterval=0) if nested else epochs:
        bar = tqdm(losses, desc="Epoch", file=log, mininterval=0, leave=leave)
        for loss in bar:
            bar.set_postfix(loss=loss)
        log.write(summary.format(max(losses)))
    return log.getvalue()


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("leave", [False, True])
@pytest.mark.parametrize("summary", ["loss={}\n", "Loss: {}\n"])
def test_a_line_outranks_a_progress_bar(summary, leave, nested):
    assert objective_of(bars(summary, leave=leave, nested=nested)) == ([0.9, 0.7], [])


@pytest.mark.parametrize(("leave", "values"), [(True, [0.8, 0.6]), (False, [0.6])])
def test_a_bar_alone_gives_its_last_state_and_a_doubt(leave, values):
    found, (doubt,) = objective_of(bars("", leave=leave))
    assert found == values and "progress bar" in doubt


@pytest.mark.parametrize(
    "log",
    [
        "\rstep 1 loss=0.9\rstep 2 loss=1e-05\rstep 3 loss=0.8\n",
        "step 1 loss=0.9\rstep 2 loss=0.01\rstep 3 loss=0.8\r",
        "loss=0.01\b\b\b\b\b\b\b\b\bloss=0.8\n",
        "\x1b[2K\x1b[1Gloss=0.01\x1b[2K\x1b[1Gloss=0.8\n",
        "\r1it [00:00, 9.1it/s, loss=0.01]\r2it [00:00, 9.1it/s, loss=0.8]\n",
    ],
)
def test_any_redrawn_line_is_one_value(log):
    found, (doubt,) = objective_of(log)
    assert found == [0.8] and "progress bar" in doubt


def test_a_bar_s_own_figures_are_no_metric():
    assert scan("\rloss: 100%|██| 3/3 [00:00<00:00, 9.1it/s]\n\rloss: 3it [00:00, 9.1it/s]\n") == ({}, [])


@pytest.mark.parametrize("between", ["\b\b\b\r", "\n"])
def test_keras_gives_one_value_for_each_epoch(between):
    state = "\x1b[1m{}/3\x1b[0m \x1b[32m━━━━\x1b[0m \x1b[1m0s\x1b[0m 2ms/step - loss: {}"
    log = "".join(
        f"Epoch {epoch}/2\n{state.format(1, 0.01)}{between}{state.format(3, loss)} - val_loss: 0.7\n"
        for epoch, loss in [(1, 0.9), (2, 0.8)]
    )
    assert scan(log) == ({"loss": [0.9, 0.8], "val_loss": [0.7, 0.7]}, [])


@pytest.mark.parametrize(
    ("pattern", "values"),
    [
        (r"error is (\S+)", {"loss": [1234.5]}),
        (r"(\w+) is (\S+)", {"error": [1234.5], "size": [3]}),
        (r"error is (?P<loss>\S+) size is (?P<size>\d+)", {"loss": [1234.5], "size": [3]}),
    ],
)
def test_a_pattern_replaces_the_printed_forms_but_not_reports(pattern, values):
    log = "loss=1\nloss: 2\n\x1b[1merror\x1b[0m is 1,234.5, size is 3\n[tuneline] f1=0.5\n"
    assert scan(log, pattern=check_pattern(pattern, "loss")) == (values | {"f1": [0.5]}, [])


@pytest.mark.parametrize("text", ["1.5e-05", "-0.5", "1,234"])
def test_a_pattern_that_cuts_a_number_short_is_doubted(text):
    _, (doubt,) = scan(f"error is {text}\n", pattern=r"is -?([\d.]+)")
    assert f"error is {text}" in doubt


@pytest.mark.parametrize("pattern", ["(", "loss", "(a)(b)(c)", 3])
def test_a_pattern_that_can_give_nothing_is_refused(pattern):
    with pytest.raises(InputError, match="metric_pattern"):
        check_pattern(pattern, "loss")


@pytest.mark.parametrize(
    ("log", "filters", "values", "doubted"),
    [
        ("train loss=0.1\rval loss=0.5\nloss: 3", [], [0.1, 0.5], False),
        ("loss=1,234.5", [], [1], True),
        ("loss=1.e-05", [], [1], True),
        ("train/loss=0.1", [], [0.1], True),
        ("loss: 1.5e-05", [r"(\w+): ([\d.]+)"], [1.5], True),
        ("loss: 0.75", [r"(\w+): (\d+)"], [0], True),
        ("loss: 1.5, done", [r"(\w+): ([\d.]+)"], [1.5], False),
    ],
)
def test_an_experiment_keeps_katib_s_rules(log, filters, values, doubted):
    found, doubts = objective_of(log, katib=True, names=["loss"], filters=filters)
    assert found == values
    assert [log in doubt for doubt in doubts] == [True] * doubted


def test_a_pattern_replaces_katib_s_rules_too():
    assert objective_of("loss=1 error is 2", katib=True, names=["loss"], pattern=r"is (\S+)") == ([2], [])


PIECES = [*"a=:1.,e-/ \n\r\b{}()[]'%", "loss", "val ", "nan", "tensor(", "\x1b[A", "[tuneline] ", "1/1 - 0s "]


@given(st.lists(st.sampled_from(PIECES), max_size=60))
def test_how_a_log_is_cut_does_not_matter(pieces):
    def read(*chunks):
        scanner = LogScanner(Collector(), "loss")
        found = [each for chunk in chunks for each in scanner.feed(chunk.encode())]
        return repr([*found, *scanner.finish()]), scanner.doubts

    assert read(*pieces) == read("".join(pieces))


def test_the_manual_s_table_is_true():
    rows = re.findall(r"^\| `(.*)` \| `(.*)` \| ([\d.]+) \|$", (REPO / "docs/metrics.md").read_text(), re.M)
    assert len(rows) > 10
    for line, name, value in rows:
        assert objective_of(line.replace("\\|", "|"), name) == ([float(value)], []), line
