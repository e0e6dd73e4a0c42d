from datetime import datetime, timedelta

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctp_engine import InputError, read_cohort

SPELLINGS = (
    "%Y-%m-%d|%Y/%m/%d|%Y%m%d|%d/%m/%Y|%m/%d/%Y|%d.%m.%y|%d-%m-%Y|%d %b %Y|%d-%b-%y|%d%b%Y|%B %d, %Y|%A, %d %B %Y|"
    "%Y年%m月%d日|%Y-%m-%dT%H:%M:%SZ|%Y-%m-%d %H:%M:%S.%f|%m/%d/%Y %I:%M:%S %p|%d.%m.%Y %H:%M:%S|%d%b%Y:%H:%M:%S"
)


def days(*cells, name="date", **options):
    frame = pd.DataFrame({"patient": "p", name: list(cells), "x": range(len(cells))})
    return (read_cohort(frame, **options).times * 365.25).tolist()


@pytest.mark.parametrize("spelling", SPELLINGS.split("|"))
@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(later=st.datetimes(datetime(1999, 1, 1), datetime(2060, 1, 1)))
def test_any_spelling_gives_the_interval_that_datetime_gives(spelling, later):
    cells = [moment.strftime(spelling) for moment in (datetime(1998, 3, 25, 12, 0, 30), later)]
    first, second = (datetime.strptime(cell, spelling) for cell in cells)
    assert days(*cells) == pytest.approx([0, (second - first) / timedelta(days=1)], abs=1e-9)


@pytest.mark.parametrize(
    ("cells", "interval"),
    [
        (("2024-01-01 10:00:00", "2024-01-01 10:00:30"), 30 / 86400),
        (pd.to_datetime(["2024-01-01 10:00:00", "2024-01-01 10:00:30"]), 30 / 86400),
        (("2024-03-31T01:00+01:00", "2024-03-31T04:00+0200"), 2 / 24),
        (("1. März 2024", "2 août 2024"), 154),
        (("Jan 31st, 2024", "2024-02-01"), 1),
        (("2024-01", "Feb 2024"), 31),
        (("5 de outubro de 2021", "6 Okt. 2021"), 1),
        (("2024-01-01 0:30 am", "2024-01-01 13:30 PM"), 13 / 24),
        (("2024-01-01 10:00+01", "2024-01-01 10:00 UTC"), 1 / 24),
        (("31.12.74", "01.01.75"), 1),
        (("2024-01-01 23:00", "2024-01-01 24:00"), 1 / 24),
        ((45292, 45300.5), 8.5),
        ((datetime(2024, 1, 1).date(), "2024-01-03"), 2),
    ],
)
def test_intervals(cells, interval):
    assert days(*cells) == pytest.approx([0, interval], rel=1e-9)


def test_each_patients_dates_count_from_their_own_first_visit():
    text = b"patient,date,x\nb,2021-01-11,1\na,2020-01-01,1\nb,2021-01-01,1\n"
    assert read_cohort(text).time_unit == "years"
    assert read_cohort(text, time_unit="days").times.tolist() == [0, 0, 10]


def test_a_message_asks_when_day_and_month_cannot_be_told_apart():
    with pytest.raises(InputError, match=r"day and month cannot be told apart \('01/02/2024' in row 1\)"):
        days("01/02/2024", "01/03/2024")
    assert days("01/02/2024", "01/03/2024", day_first=True) == pytest.approx([0, 29])
    assert days("01/02/2024", "01/03/2024", day_first=False) == pytest.approx([0, 1])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("13/01/2024", "01/13/2024"), "day first.*row 1.*month first.*row 2"),
        (("2023-01-01", "2023-02-29"), "'2023-02-29' in row 2"),
        (("2023-01-01", "2023-01-02", "120324"), "'120324' in row 3"),
        (("4 May 2021", "5 outcome 2021"), "'5 outcome 2021' in row 2"),
        (("4 May 2021", "5 marker 2021"), "'5 marker 2021' in row 2"),
        (("4 May 2021", "5 jui 2021"), "'5 jui 2021' in row 2"),
        (("4 May 2021", "5 May 2021", "2021.6"), "'2021.6' in row 3"),
        (("4 May 2021", "today"), "'today' in row 2"),
        (("2021-05-04 10:00", "2021-05-04 25:00"), "25:00' in row 2"),
        (("0", "1", "later"), "'later' in row 3"),
        (("0", "1", ">5"), "'>5' in row 3"),
        (("2024-01-01 10:00Z", "2024-01-01 11:00"), "with a time zone.*and without"),
    ],
)
def test_unreadable_times_are_refused_with_their_row(cells, message):
    with pytest.raises(InputError, match=message):
        days(*cells)


@pytest.mark.parametrize(
    ("cells", "times", "unit"),
    [
        (["-1,5", "2019"], [-1.5, 2019], "visit"),
        (["bl", "m06", "M120"], [0, 6, 120], "months"),
        (pd.to_timedelta(["0h", "36h"]), [0, 1.5], "days"),
    ],
)
def test_other_clocks(cells, times, unit):
    cohort = read_cohort(pd.DataFrame({"patient": "p", "visit": cells, "x": 1}))
    assert (cohort.times.tolist(), cohort.time_unit) == (times, unit)


@pytest.mark.parametrize(
    ("name", "cells", "wanted", "times", "unit"),
    [
        ("time_day", [0, 730.5], None, [0, 730.5], "days"),
        ("day", [0, 730.5], "years", [0, 2], "years"),
        ("time", [0, 730.5], "years", [0, 730.5], "years"),
        ("viscode", ["bl", "m06"], "years", [0, 0.5], "years"),
    ],
)
def test_a_unit_converts_times_whose_own_unit_is_known_and_names_the_others(name, cells, wanted, times, unit):
    cohort = read_cohort(pd.DataFrame({"patient": "p", name: cells, "x": 1}), time_unit=wanted)
    assert (cohort.times.tolist(), cohort.time_unit) == (times, unit)
