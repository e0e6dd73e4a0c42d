"""Tables as people keep them: ids, rows, cells, roles and the long layout."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from ctp_engine import InputError, read_cohort

nan = np.nan


def read(text, **options):
    return read_cohort(io.StringIO(text), **options)


def column(*cells, **options):
    rows = "".join(f"p\t{time}\t{cell}\n" for time, cell in enumerate(cells))
    cohort = read(f"patient\ttime\tx\n{rows}", **options)
    return cohort.visits["x"], " ".join(cohort.notes)


def test_ids_stay_as_typed():
    cohort = read("patient,time,x\n0506,0,1\n506,0,2\n144.00,0,3\nNA,0,4\n")
    assert dict(zip(cohort.patients, cohort.visits["x"], strict=True)) == {"0506": 1, "506": 2, "144.00": 3, "NA": 4}


@pytest.mark.parametrize("ids", [[7, 2**60 + 1], [7.0, 12.0], pd.Categorical([7, 12]), np.array([7, "b"], object)])
def test_a_frames_ids_become_text_without_a_decimal_point(ids):
    frame = pd.DataFrame({"patient": ids, "time": 0, "x": 1.0})
    expected = {str(id).removesuffix(".0") for id in ids}
    assert set(read_cohort(frame).patients) == set(read_cohort(frame.set_index("patient")).patients) == expected


def test_two_rows_for_one_visit_are_combined():
    cohort = read("patient,time,a,b,c,sign,site\np,0,1,,5,yes,A\np,0,3,7,5,no,B\np,1,9,9,9,no,C\n")
    assert cohort.visits.loc[0, ["a", "b", "c", "sign"]].tolist() == [2, 7, 5, 1]
    assert len(cohort.visits) == 2
    assert pd.isna(cohort.visits.loc[0, "site"])
    assert "combined into one visit, in 1 case (rows 2, 3)" in cohort.notes[0]
    assert "'a' has different values for one visit in rows 2, 3; they were averaged" in cohort.notes[1]


def test_limits_of_detection_are_used_with_a_note():
    values, notes = column("<80", "> 1700", "≤0.5", "900.5")
    assert values.tolist() == [80, 1700, 0.5, 900.5]
    assert "'<80' in row 2" in notes


def test_usual_words_for_missing_need_no_note():
    values, notes = column("n/a", "NA", ".", "", "N/A", "nan", "-", " 4 ")
    assert_array_equal(values, [nan] * 7 + [4])
    assert not notes


@pytest.mark.parametrize("code", [-4, -1, -99, 999])
def test_among_a_few_values_a_code_is_missing_only_when_declared(code):
    values, notes = column(12, code, 30)
    assert values[1] == code
    assert f"may be a code for a missing value: '{code}' in row 3" in notes
    values, notes = column(12, f"{code}.0", "Not done", missing=[code, "not done"])
    assert_array_equal(values, [12, nan, nan])
    assert "has 2 cells with a code that was declared missing" in notes


def test_a_negative_value_among_others_is_no_code():
    assert not column(-4, -2.5, 3)[1]


@pytest.mark.parametrize("word", ["hemolysed", "inf", "1e39", "10³", "1.2.3", "yes", "#DIV/0!"])
def test_a_word_among_numbers_is_named_with_its_row_and_column(word):
    values, notes = column(1.5, word, 2.5)
    assert_array_equal(values, [1.5, nan, 2.5])
    assert "Column 'x'" in notes
    assert f"'{word}' in row 3" in notes


def test_many_remarks_do_not_turn_a_measurement_into_words():
    values, notes = column(*["not done"] * 20, 1.5, 2.25)
    assert values.dropna().tolist() == [1.5, 2.25]
    assert "20 cells" in notes


def test_levels_that_mix_numbers_and_words_stay_levels():
    values, notes = column(*["1", "2", "3a", "3b"] * 3)
    assert list(values.cat.categories) == ["1", "2", "3a", "3b"]
    assert "mixes numbers with words" in notes


@pytest.mark.parametrize("cells", [("Yes", "NO"), ("y", "N"), ("TRUE", "false"), ("T", "F"), ("1", "no")])
def test_yes_and_no_in_any_spelling(cells):
    assert column(*cells)[0].tolist() == [1, 0]


def test_spellings_of_one_level_are_merged():
    assert column("M", "m", "Male", "M", "f")[0].tolist() == ["M", "M", "M", "M", "f"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (("1,5", "1.234,5", "1.234"), [1.5, 1234.5, 1234]),
        (("1.5", "1,234.5", "1,234"), [1.5, 1234.5, 1234]),
        (("1\xa0234,5", "0,125", "1,250"), [1234.5, 0.125, 1.25]),
        (("1.250", "2.125"), [1.25, 2.125]),
        (("−1.5", "１２", "1E-3", "+2", "1'200"), [-1.5, 12, 0.001, 2, 1200]),
        (("95%", "99 %"), [95, 99]),
    ],
)
def test_spellings_of_numbers(cells, expected):
    assert column(*cells)[0].tolist() == expected


@pytest.mark.parametrize("cell", ["1,250", "1.250"])
def test_an_unclear_decimal_mark_is_asked_for_unless_another_column_shows_it(cell):
    text = f"patient;time;x\np;0;{cell}\n"
    with pytest.raises(InputError, match=f"'{cell}' in row 2.*`decimal`"):
        read(text)
    assert read(text, decimal=cell[1]).visits["x"][0] == 1.25
    assert read(f"patient;time;x;y\np;0;{cell};0,5\n").visits["x"][0] == (1.25 if "," in cell else 1250)


def test_values_beyond_declared_limits_are_missing_with_a_note():
    values, notes = column(28, 300, settings={"columns": {"X": {"limits": [0, 30]}}})
    assert_array_equal(values, [28, nan])
    assert "'300' in row 3" in notes


def test_rows_that_are_no_visits_are_left_out_by_number():
    cohort = read("id,day,x\n,(days),(mg)\na,0,1\nid,day,x\n,1,2\nb,,3\nb,2,4\nTotal,3,10\n")
    assert cohort.visits.to_numpy().tolist() == [["a", 0, 1], ["b", 2, 4]]
    assert [note.split("row ")[1][0] for note in cohort.notes] == ["2", "4", "8", "5", "6"]


def test_ids_given_only_on_each_patients_first_row_are_filled_in_unless_the_rows_were_sorted():
    cohort = read("patient,time,x\na,0,1\n,1,1\n,2,1\nb,0,1\n,1,1\n,2,1\n")
    assert "".join(cohort.visits["patient"]) == "aaabbb"
    assert "was used for the 4 empty cells below" in cohort.notes[0]
    with pytest.raises(InputError, match="no patient id in rows 6, 7, 8, 9"):
        read("patient,time,x\na,0,1\nb,0,1\nc,0,1\nd,0,1\n" + ",1,1\n" * 4)


def test_columns_are_found_in_any_case_but_exact_names_come_first():
    cohort = read(" ID ,t,T,Bili\np,0,5,1\n", id="id", time="t", features=["T", "bili"])
    assert cohort.to_frame().to_dict("records") == [{"patient": "p", "time": 0, "T": 5, "bili": 1}]


def test_no_column_is_lost_to_a_clash_of_names():
    cohort = read("id,day,time,hidden,x,x\np,0,1,2,3,4\n", id="id", time="day")
    assert cohort.features == ("time (column)", "hidden (column)", "x", "x (column 6)")
    assert cohort.visits.iloc[0, 2:].tolist() == [1, 2, 3, 4]
    again = read("id,day,time,hidden,x,x\np,0,1,2,3,4\n", id="id", time="day", features=cohort.features)
    pd.testing.assert_frame_equal(again.visits, cohort.visits)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "day", "features": ["billi"]}, "no column 'billi'.*Did you mean 'bili'"),
        ({"time": "day", "features": ["bili"], "static": "bili"}, "as a feature and as a static column"),
        ({"time": "day", "static": ["day"]}, "as the time and as a static column"),
        ({"time": "id"}, "both the id and the time"),
        ({}, "Which column is the time.*'day', 'month'"),
    ],
)
def test_wrong_roles_are_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        read("id,day,month,bili\np,0,0,1\n", **options)


LONG = """patient,time,test,value,unit,sex,flag
a,0,Na,140,mmol/L,F,
a,0,bili,<0.2,mg/dL,F,low
a,0,ascites,yes,,F,high
a,1,BILI,1.5,mg/dl,F,
b,0,Na,135,mmol/L,M,
b,0,Na,137,mmol/L,M,
"""


def test_the_long_layout_is_recognised_and_spread():
    cohort = read(LONG, static=["sex"])
    wide = read("patient,time,BILI,Na,ascites,sex\na,0,0.2,140,1,F\na,1,1.5,,,F\nb,0,,136,,M\n", static=["sex"])
    pd.testing.assert_frame_equal(cohort.visits, wide.visits)
    assert cohort.declared["Na"] == {"unit": "mmol/L"}
    assert any("'flag' was set aside: it describes single results" in note for note in cohort.notes)
    assert any("'<0.2' in row 3" in note for note in cohort.notes)


def test_a_test_in_two_units_is_refused():
    with pytest.raises(InputError, match="units 'mg/dL', 'µmol/L'"):
        read(LONG.replace("mg/dl", "µmol/L"))


def test_a_part_of_a_cohort_has_its_own_rows():
    cohort = read("patient,day,x\na,0,1\na,365.25,2\nb,0,3\nc,0,4\n")
    assert cohort.select(["c", "a"]).values("X").tolist() == [1, 2, 4]
    assert cohort.take(cohort.times == 0).starts.tolist() == [0, 1, 2, 3]
    assert cohort.in_unit("years").times.tolist() == [0, 1, 0, 0]
    with pytest.raises(InputError, match="no patient 'd'"):
        cohort.select(["d"])
