import numpy as np
import pytest

import ctp_engine as ctp
from ctp_engine.dsw.estimand import check_estimand


@pytest.mark.parametrize(
    ("columns", "asked", "message"),
    [
        ({"drug": 1.0}, {}, "'drug' never varies"),
        ({"drug": lambda t: t["drug"].replace(0, np.nan)}, {}, "not an empty cell"),
        ({"drug": np.nan}, {}, "'drug' is empty"),
        ({"drug": lambda t: t.index % 3 * 5.0}, {}, "not yes/no: it has 3 values, such as '0', '5', '10'"),
        ({"drug": lambda t: t["drug"].map({0: "placebo", 1: "aspirin"})}, {}, "the untreated one first"),
        ({"drug": lambda t: 1.0 * (t.index < 6)}, {}, "only 6 visits of 1 patient"),
        ({"y": 2.0}, {}, "cannot be the outcome: it is constant"),
        ({}, {"treatment": "drugs"}, "no column 'drugs'"),
        ({}, {"outcome": "drug"}, "both the treatment and the outcome"),
        ({}, {"outcome": "site"}, "was read as static"),
        ({}, {"horizon": 0}, "whole number of visits"),
        ({}, {"horizon": 1.5}, "whole number of visits"),
        ({}, {"horizon": 8}, "longest history has only 8"),
        ({}, {"members": 1}, "from 2 to"),
        ({"patient": "everyone"}, {}, "too few patients"),
    ],
)
def test_a_question_that_the_cohort_cannot_answer_is_refused_with_the_reason(read, table, columns, asked, message):
    with pytest.raises(ctp.InputError, match=message):
        ctp.fit_effects(read(table.assign(**columns)), **{"treatment": "drug", "outcome": "y", **asked})


def test_the_treatment_may_be_read_in_any_role_and_letter_case(read, table):
    assert check_estimand(read(table, treatments=[]), "Drug", "Y", 1) == check_estimand(read(table), "drug", "y", 1)


def test_declared_levels_say_which_word_is_the_treatment(read, table):
    worded = table.assign(drug=table["drug"].map({0: "placebo", 1: "aspirin"}))
    cohort = read(worded, settings={"columns": {"drug": {"levels": ["placebo", "aspirin"]}}})
    estimand, schema = check_estimand(cohort, "drug", "y", 1)
    assert estimand.decisions(cohort, schema).treatment.tolist() == table["drug"].tolist()


def test_a_table_must_be_read_first(model, table):
    with pytest.raises(ctp.InputError, match="read_cohort"):
        model.estimate(table)
