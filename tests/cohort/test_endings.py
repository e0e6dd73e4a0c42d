import numpy as np
import pandas as pd
import pytest

import ctp_engine as ctp
from ctp_engine.cohort import likely_ending, suggest_roles
from models.build import PBC_TABLE

ENDING = {"end": "end", "status": "status", "events": {"transplant": 1, "death": 2}}
TABLE = pd.DataFrame(
    {
        "id": list("aabbcc"),
        "day": [0, 100, 0, 200, 50, 150],
        "x": [1.0, 2, 3, 4, 5, 6],
        "end": [130, 130, 200, 200, 900, 900],
        "status": [2, 2, 1, 1, 0, 0],
    }
)
DAY_ZERO = pd.Timestamp("2020-01-13")


def fates(cohort):
    names = [*cohort.endings.events, None]
    return [
        (round(time, 6), names[event]) for time, event in zip(cohort.endings.time, cohort.endings.event, strict=True)
    ]


def dates(days, form):
    return (DAY_ZERO + pd.to_timedelta(days, "D")).dt.strftime(form)


def test_ends_and_codes_are_read_and_follow_the_patients():
    cohort = ctp.read_cohort(TABLE, **ENDING)
    assert fates(cohort) == [(130, "death"), (200, "transplant"), (900, None)]
    assert cohort.features == ("x",)
    assert fates(cohort.select(["c", "a"])) == [(130, "death"), (900, None)]
    assert fates(cohort.in_unit("weeks"))[2] == (round(900 / 7, 6), None)
    assert fates(ctp.read_cohort(TABLE, settings=ctp.tables.TableSettings(**ENDING).to_toml().encode())) == fates(
        cohort
    )


@pytest.mark.parametrize(
    ("change", "options"),
    [
        ({"end": [None, 130, 200, None, 900, "NA"], "status": [2, None, "1.0", 1, None, None]}, {}),
        (
            {"status": ["Dead", "dead", "LTx", "ltx", "alive", "alive"]},
            {"events": {"death": "DEAD", "transplant": ["ltx", 7]}},
        ),
        ({"weeks_followed": TABLE["end"] / 7}, {"end": "Weeks_Followed"}),
    ],
)
def test_other_spellings_give_the_same_endings(change, options):
    assert fates(ctp.read_cohort(TABLE.assign(**change), time="day", **ENDING | options)) == fates(
        ctp.read_cohort(TABLE, **ENDING)
    )


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y"])
def test_an_end_may_be_a_date_even_on_the_day_of_a_visit_with_a_time(form):
    table = TABLE.assign(day=dates(TABLE["day"], f"{form} 10:00"), end=dates(TABLE["end"], form))
    cohort = ctp.read_cohort(table, **ENDING, time_unit="days")
    np.testing.assert_allclose(cohort.endings.time, [130 - 10 / 24, 200, 850 - 10 / 24])


def test_the_visits_dates_settle_the_order_of_day_and_month_in_the_ends():
    table = TABLE.assign(day=dates(TABLE["day"], "%d/%m/%Y"), end="01/12/2020")
    assert ctp.read_cohort(table, **ENDING, time_unit="days").endings.time[0] == 323


def test_without_an_end_the_event_is_at_the_first_visit_that_shows_it():
    table = pd.DataFrame({"id": list("aaabbcc"), "day": [0, 1, 2, 0, 3, 0, 4], "x": 1.0, "stroke": list("nyynnyy")})
    cohort = ctp.read_cohort(table, status="stroke")
    assert fates(cohort) == [(1, "stroke"), (3, None), (0, None)]
    assert cohort.while_at_risk().times.tolist() == [0, 1, 0, 3, 0]
    assert len(cohort.times) == 7
    assert "1 patient never at risk" in " ".join(cohort.notes)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"end": [130, 130, 199, 199, 900, 900]}, {}, "before the last visit for patient 'b'"),
        ({"end": [130, 131, 200, 200, 900, 900]}, {}, "different ends for patient 'a'"),
        ({"status": [2, 2, 1, 2, 0, 0]}, {}, "conflict for patient 'b'"),
        ({"status": [2, 2, 1, 1, 0, 2]}, {}, "conflict for patient 'c'"),
        ({"end": [None, None, 200, 200, 900, 900]}, {}, "no time of the event for patient 'a'"),
        ({"end": [130, 130, 200, 200, 900, "soon"]}, {}, "'soon' in row"),
        ({"end": "2024-01-31"}, {}, "holds dates, but 'day' does not"),
        ({}, {"end": None}, "does not say when"),
        ({}, {"events": None}, "holds the codes '0', '1', '2'"),
        ({}, {"status": None}, "need a `status`"),
        ({}, {"events": {"a": 1, "b": 1.0}}, "stands for two events"),
        ({}, {"events": {"X": 1}}, "is taken"),
        ({}, {"events": ["death"]}, "each event's name with its code"),
        ({}, {"static": ["status"]}, "named as the status and as a static"),
        ({}, {"end": "day"}, "different columns"),
    ],
)
def test_endings_that_cannot_be_right_are_refused(change, options, message):
    with pytest.raises(ctp.InputError, match=message):
        ctp.read_cohort(TABLE.assign(**change), **ENDING | options)


def test_the_likely_columns_are_offered():
    cohort = ctp.read_cohort(PBC_TABLE, id="id", time="day")
    assert likely_ending(cohort, suggest_roles(cohort)) == {"end": "futime", "status": "status"}
    assert "name 'futime' as `end` and 'status' as `status`" in ctp.Schema.infer(cohort).notes[-1]


@pytest.mark.parametrize("name", ["death", "flag"])
def test_a_death_that_is_marked_at_a_visit_is_offered_as_an_event_and_is_no_marker(name):
    table = pd.read_csv(PBC_TABLE)
    is_last = ~table["id"].duplicated(keep="last")
    table = table[["id", "day", "bili", "ascites"]].assign(**{name: is_last & (table["status"] == 2)})
    schema = ctp.Schema.infer(ctp.read_cohort(table))
    assert schema.features == ("ascites", "bili")
    assert f"name '{name}' as `status`" in schema.notes[-1]
