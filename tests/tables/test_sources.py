"""Every form of file reads back the same; anything else is refused cleanly."""

import csv
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctp_engine import Cohort, InputError, read_cohort
from ctp_engine.tables import limits, sources
from ctp_engine.tables.export import to_csv

seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)
HEADER = ["patient", "time", "größe, µm", "sign"]
ids = st.sampled_from(["0506", "506", "144.00", "NA", "Zoë", "a,b", "a;b", 'say "x"', "<b>x</b>", "[a](b)", "1e5"])
numbers = st.none() | st.integers(-(10**8), 10**8).map(lambda number: number / 1000)
tables = st.dictionaries(
    st.tuples(ids, st.integers(0, 400).map(lambda time: time / 4)),
    st.tuples(numbers, st.none() | st.booleans()),
    min_size=1,
    max_size=12,
).map(lambda visits: [[*key, *cells] for key, cells in visits.items()] + [["z", 0.5, 2.5, True]])


def assert_reads_back(source, rows):
    expected = pd.DataFrame(sorted(rows, key=lambda row: row[:2]), columns=HEADER)
    found = read_cohort(source).to_frame()[HEADER]
    pd.testing.assert_frame_equal(found, expected.astype(dict.fromkeys(HEADER[1:], float)), check_exact=True)


def workbook(*sheets):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@settings(seeded, max_examples=150)
@given(
    rows=tables,
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from([[], [["Export, ward 3; 2024"], []], [["Exported", "2024-01-31"]]]),
    pad=st.sampled_from(["", "  "]),
    missing=st.sampled_from(["", "NA", "n/a", "."]),
    words=st.sampled_from([("no", "Yes"), ("N", "y"), ("FALSE", "TRUE"), ("0", "1")]),
    packed=st.booleans(),
)
def test_text_in_any_form_reads_back(rows, separator, decimal, encoding, newline, title, pad, missing, words, packed):
    def spelled(cell):
        if cell is None or isinstance(cell, bool):
            return missing if cell is None else words[cell]
        return pad + (cell if isinstance(cell, str) else repr(cell).replace(".", decimal)) + pad

    file = io.StringIO()
    body = [[spelled(cell) for cell in row] for row in rows]
    csv.writer(file, delimiter=separator, lineterminator=newline).writerows([*title, HEADER, [], *body, [""] * 4])
    data = file.getvalue().encode(encoding)
    assert_reads_back(io.BytesIO(gzip.compress(data) if packed else data), rows)


@settings(seeded, max_examples=20)
@given(rows=tables)
def test_workbooks_parquet_frames_and_the_long_layout_read_back(rows):
    frame = pd.DataFrame(rows, columns=HEADER)
    assert_reads_back(frame, rows)
    assert_reads_back(frame.to_parquet(), rows)
    assert_reads_back(frame.melt(HEADER[:2], var_name="test").to_csv(index=False).encode(), rows)
    assert_reads_back(workbook([["Read me"]], [["Title"], [], [None, *HEADER], *([None, *row] for row in rows)]), rows)


@seeded
@given(values=st.lists(st.floats(-1e6, 1e6), min_size=3, max_size=6), order=st.randoms(use_true_random=False))
def test_the_order_of_rows_changes_nothing_even_among_duplicates(values, order):
    frame = pd.DataFrame({"patient": "p", "time": 0, "x": values, "sex": (["m", "M", "male"] * 2)[: len(values)]})
    shuffled = frame.iloc[order.sample(range(len(frame)), len(frame))]
    pd.testing.assert_frame_equal(read_cohort(shuffled).visits, read_cohort(frame).visits, check_exact=True)


def assert_cohort_or_refusal(data):
    try:
        cohort = read_cohort(data)
    except InputError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert isinstance(cohort, Cohort)
        assert np.isfinite(cohort.times).all()
        assert not cohort.visits.duplicated(["patient", "time"]).any()


PIECES = [
    *',,,;\t\n\n\r""\0 .-<é',
    "1",
    "2.5",
    "1,234",
    "a",
    "NA",
    "yes",
    "2024-01-31",
    "1/2/24",
    "bl",
    "1e999",
    "total",
]
STARTS = [b"", b"patient,time,x\n", b"id;date;test;value;unit\n", b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"\xff\xfe"]


@settings(seeded, max_examples=400)
@given(
    start=st.sampled_from(STARTS),
    rest=st.binary() | st.lists(st.sampled_from(PIECES), max_size=40).map(lambda pieces: "".join(pieces).encode()),
)
def test_arbitrary_bytes_give_a_cohort_or_an_input_error(start, rest):
    assert_cohort_or_refusal(start + rest)


@settings(seeded, max_examples=200)
@given(
    header=st.sampled_from(["patient,time,x,y", "id,date,test,value"]),
    rows=st.lists(st.lists(st.sampled_from(["", *PIECES[11:]]), min_size=4, max_size=4), max_size=5),
)
def test_arbitrary_cells_give_a_cohort_or_an_input_error(header, rows):
    assert_cohort_or_refusal("\n".join([header, *map(",".join, rows)]).encode())


SMALL = pd.DataFrame({"patient": ["a", "b"], "time": [0, 1], "x": [1.5, 2.5]})
WHOLE = [SMALL.to_parquet(), workbook([list(SMALL), *SMALL.to_numpy().tolist()]), gzip.compress(to_csv(SMALL).encode())]


@settings(seeded, max_examples=150)
@given(form=st.integers(0, 2), place=st.integers(0, 10_000), byte=st.integers(0, 255), cut=st.booleans())
def test_a_damaged_file_gives_a_cohort_or_an_input_error(form, place, byte, cut):
    data = WHOLE[form]
    place %= len(data)
    assert_cohort_or_refusal(data[:place] + (b"" if cut else bytes([byte]) + data[place + 1 :]))


@pytest.mark.parametrize("name", ["Zoë", "Нуме", "殿棵跨鹤", "👩‍🔧", "28 ℃ №", "Ã©"])
def test_utf8_is_never_taken_for_another_encoding(name):
    assert read_cohort(f"patient,time,x\n{name},0,1\n".encode()).patients == (name,)


def test_accents_are_the_same_however_they_are_stored():
    assert read_cohort("patient,time,x\nZoe\u0308,0,1\nZo\xeb,1,1\n".encode()).patients == ("Zoë",)


def test_short_rows_keep_their_place_and_number():
    cohort = read_cohort(b'patient,time,x,y\na,0,1\na,1, "2,5",3\na,2,oops,4,,\n')
    np.testing.assert_array_equal(cohort.visits[["x", "y"]], [[1, np.nan], [2.5, 3], [np.nan, 4]])
    assert "fewer cells than names in row 2" in cohort.notes[0]
    assert "'oops' in row 4" in cohort.notes[1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"patient,time,x\na,0,1\na,1,2,5\na,2,3\n", "Row 3 has more cells"),
        (b'patient,time,x\na,0,"1\na,1,2\na,2,3\n', "quotation mark in row 2"),
        (b'patient,time,x\na,0,1\n"a,1,2\na,2,3\n', "quotation mark in row 3"),
        (b"patient,time,x\n", "no rows"),
        (b" \n", "empty"),
        (b"\xd0\xcf\x11\xe0", "without a password"),
        ("no-such-file.csv", "Cannot open 'no-such-file.csv'"),
        (42, "must be a path"),
    ],
)
def test_unreadable_sources_name_the_cause(source, message):
    with pytest.raises(InputError, match=message):
        read_cohort(source)


def test_a_workbooks_own_numbers_are_not_reread_with_the_texts_decimal_mark():
    data = workbook([["patient", "time", "x"], ["a", 0, 1.234], ["a", 1, "1,5"]])
    assert read_cohort(data).visits["x"].tolist() == [1.234, 1.5]


def test_a_sheet_can_be_named():
    data = workbook(*([["patient", "time", "x"], [id, 0, 1]] for id in "ab"))
    assert "Read the sheet 'Sheet' and not 'Sheet1'" in read_cohort(data).notes[0]
    assert read_cohort(data, sheet="sheet1").patients == ("b",)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(501 * limits.MEGABYTE)
    with pytest.raises(InputError, match="limit is 500 MB"):
        read_cohort(tmp_path / "huge.csv")


def test_files_that_unpack_to_a_huge_size_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "FILE", limits.Limit(1, "MB", "Trim it."))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 6_000_000)
    repeated = pd.DataFrame({"patient": pd.Categorical(["x" * 2000] * 2000), "time": 0}).to_parquet()
    for data in (file.getvalue(), gzip.compress(b"a,b\n" * 500_000), repeated):
        with pytest.raises(InputError, match="too large"):
            sources.open_table(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: b"patient,time\n" + b"a,0\n" * 10_001_000, "10,000,000 rows"),
        (lambda: b"patient,time" + b",x" * 1000 + b"\na,0\n", "1,000 columns"),
        (lambda: b"patient,time" + b",x" * 900 + b"\n" + b"a,0\n" * 140_000, "120,000,000 cells"),
        (lambda: workbook([["patient", "time", *range(1000)]]), "1,000 columns"),
        (lambda: pd.DataFrame({"patient": "a", "time": range(10_001), "x": 1}), "'a'.*10,000 visits per patient"),
        (lambda: pd.DataFrame({"id": 1, "day": 0, "test": [f"t{n}" for n in range(1001)], "value": 1}), "1,000 col"),
    ],
)
def test_shapes_past_the_limits_are_refused(data, message):
    with pytest.raises(InputError, match=message):
        read_cohort(data())


def test_exported_text_is_never_a_formula():
    cells = ["=1+1", "+A1", "-2+3", "@x", " =1", "a\r=1", "a;=1+1", "-4", "<b>x</b>"]
    frame = pd.DataFrame({"=name": cells, "level": pd.Categorical(cells), "x": -1.5})
    header, *rows = csv.reader(io.StringIO(to_csv(frame), newline=""))
    assert header == ["'=name", "level", "x"]
    expected = ["'=1+1", "'+A1", "'-2+3", "'@x", "' =1", "a\n'=1", "a;'=1+1", "-4", "<b>x</b>"]
    assert rows == [[cell, cell, "-1.5"] for cell in expected]
