from datetime import datetime
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneline.errors import InputError
from tuneline.kubeflow.client.cron import Timetable, to_kfp


def at(text):
    return datetime.fromisoformat(text).timestamp()


def cron(expression, zone="UTC"):
    return Timetable.parse(expression, None, zone)


def times(timetable, start, count=3):
    return [
        timetable.local(due).isoformat(timespec="minutes")
        for due in islice(timetable.after(at(start)), count)
    ]


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("0 2 * * 1", "0 0 2 * * 1"),
        ("*/10 * * * *", "0 */10 * * * *"),
        ("0 2 * * 7", "0 0 2 * * 0"),
        ("0 2 * * 5-7", "0 0 2 * * 0,5,6"),
        ("0 2 * * sat-sun", "0 0 2 * * 0,6"),
        ("0 2 * * 0-0", "0 0 2 * * 0"),
        ("0 2 * * 1/2", "0 0 2 * * 0,1,3,5"),
        ("  30 4\t* jan-mar Mon-Fri ", "0 30 4 * JAN-MAR 1,2,3,4,5"),
        ("0 0 1,15 * 1", "0 0 0 1,15 * 1"),
        ("0 0 */2 * 1", "0 0 0 */2 * 1"),
        ("0 0 2,*/10 * 1", "0 0 0 1,2,11,21,31 * 1"),
        ("@weekly", "0 0 0 * * 0"),
    ],
)
def test_cron_is_translated_for_kfp(typed, sent):
    assert to_kfp(cron(typed).cron) == sent


def days(low, high):
    number = st.integers(low, high)
    span = st.tuples(number, number).map(lambda pair: "{}-{}".format(*sorted(pair)))
    base = st.one_of(st.just("*"), number.map(str), span)
    term = st.one_of(base, st.tuples(base, st.integers(1, 9)).map(lambda pair: "{}/{}".format(*pair)))
    return st.lists(term, min_size=1, max_size=3).map(",".join)


@given(days(1, 31), days(0, 7))
def test_translation_keeps_the_times_and_stays_within_kfps_dialect(day, weekday):
    timetable = cron(f"5 3 {day} * {weekday}")
    _, *fields = to_kfp(timetable.cron).split()
    assert times(cron(" ".join(fields)), "2030-01-01T00:00Z", 20) == times(timetable, "2030-01-01T00:00Z", 20)
    assert "7" not in fields[4].split(",")
    assert "*" not in fields[2][1:] + fields[4][1:]


def test_two_restricted_day_fields_mean_either_day():
    assert times(cron("0 0 1 * 1"), "2030-01-27T00:00Z") == [
        "2030-01-28T00:00+00:00",
        "2030-02-01T00:00+00:00",
        "2030-02-04T00:00+00:00",
    ]


def test_a_change_of_clocks_neither_drops_nor_doubles_a_daily_run():
    nightly = cron("30 2 * * *", "Europe/Berlin")
    assert times(nightly, "2030-03-30T12:00Z", 2) == ["2030-03-31T03:00+02:00", "2030-04-01T02:30+02:00"]
    assert times(nightly, "2030-10-26T12:00Z", 2) == ["2030-10-27T02:30+02:00", "2030-10-28T02:30+01:00"]
    assert times(nightly, "2030-10-27T02:10+01:00", 1) == ["2030-10-28T02:30+01:00"]


@pytest.mark.parametrize("timetable", [cron("0 */6 * * *"), Timetable.parse(None, "6h", "UTC")])
def test_only_the_newest_missed_time_is_due(timetable):
    last = at("2030-01-01T00:00Z")
    assert timetable.latest_due(last, at("2030-01-01T05:59Z")) is None
    assert timetable.latest_due(last, at("2029-12-01T00:00Z")) is None
    assert timetable.latest_due(last, at("2030-01-01T06:00Z")) == at("2030-01-01T06:00Z")
    assert timetable.latest_due(last, at("2030-01-09T13:00Z")) == at("2030-01-09T12:00Z")


@pytest.mark.parametrize(
    ("expression", "every", "zone", "said"),
    [
        ("0 0 2 * * 1", None, "UTC", "6 field"),
        ("", None, "UTC", "0 field"),
        ("@reboot", None, "UTC", "five fields"),
        ("61 * * * *", None, "UTC", "bad minute"),
        ("0 0 * * 8", None, "UTC", "bad day-of-week"),
        ("0 0 30 2 *", None, "UTC", "bad day-of-month"),
        ("0 0 */31 * 1#2", None, "UTC", "never comes"),
        ("0 0 * * 1#2/3", None, "UTC", "not valid"),
        ("@daily", None, "Europe/Berln", "Europe/Berlin"),
        ("@daily", None, "../../etc/passwd", "No time zone"),
        ("@daily", "6h", "UTC", "in one way"),
        (None, None, "UTC", "in one way"),
        (None, "1.5s", "UTC", "whole number"),
        (None, "0", "UTC", "positive"),
    ],
)
def test_a_bad_timetable_is_refused(expression, every, zone, said):
    with pytest.raises(InputError, match=said):
        Timetable.parse(expression, every, zone)


@given(st.lists(st.text("0123457*/,-#LW?SUN", min_size=1, max_size=6), min_size=2, max_size=2))
def test_any_day_fields_are_translated_or_refused(fields):
    try:
        sent = to_kfp(cron(f"0 0 {fields[0]} * {fields[1]}").cron)
    except InputError:
        return
    assert set(sent) <= set("0123456789*/, ")
