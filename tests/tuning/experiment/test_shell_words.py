import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneline.tuning.experiment.shell_words import trial_script

AWKWARD = [
    "it's",
    "a'; echo RUN; echo '",
    "$HOME x",
    '"',
    "`echo RUN`",
    "$(echo RUN)",
    "*",
    "",
    "a\\",
    "a\nb",
]
AWKWARD += ["#", "~", "a  b", "{a,b}", "plain"]


def run(command, value):
    script = trial_script(command, {"--note": [value]})
    text, *values = (
        each.replace("${trialParameters.note}", value) for each in (script.text, *script.env.values())
    )
    env = dict(zip(script.env, values, strict=True))
    return subprocess.run(["/bin/bash", "-c", text], env=env, capture_output=True, check=True).stdout.decode()


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("printf '<%s>'", "<--note=@>"),
        ("printf '<%s>' {note} x{note}", "<@><x@>"),
        ("printf '<%s>' 'a {note} b'", "<a @ b>"),
        ("printf '<%s>' \"it's {note}b\"", "<it's @b>"),
        ("# Don't.\nprintf '<%s>' {note} 'z'", "<@><z>"),
        (["printf", "<%s>", "{note}", "it's {note}", 3], "<@><it's @><3>"),
        ('value={note}; printf "<%s>" "$(printf %s. "$value")"', "<@.>"),
    ],
)
def test_a_value_arrives_as_one_word_wherever_it_stands(command, printed):
    assert [run(command, value) for value in AWKWARD] == [printed.replace("@", value) for value in AWKWARD]


@given(st.text("a '\"\\$`;#\n(){}*é").filter(lambda value: "$$" not in value))
def test_no_value_is_altered(value):
    assert run("printf '<%s>' {note} '{note}' \"{note}\"", value) == f"<{value}>" * 3


def test_what_can_be_pasted_needs_no_variable():
    script = trial_script("train {act}", {"act": ["relu", 1e-5], "note": ["a b"], "lr": {"min": 0, "max": 1}})
    assert script.env == {} and script.text == (
        "train ${trialParameters.act} --note='${trialParameters.note}' --lr='${trialParameters.lr}'"
    )


@pytest.mark.parametrize(
    ("command", "value", "message"),
    [
        ("cat <<END\n{note}\nEND\ntrue", "$HOME", "Start the command with value={note}"),
        ("echo \"$(echo '{note}')\"", "it's", "Start the command with value={note}"),
        ("echo", "$$5", "Kubernetes would turn"),
        ("echo ${note}", "a", "Write {note}"),
        ({"echo a": "b"}, "a", "Quote it"),
    ],
)
def test_what_cannot_arrive_unchanged_is_refused(command, value, message):
    with pytest.raises(ValueError, match=message):
        run(command, value)
