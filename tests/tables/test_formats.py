"""The files of statistics programs and spreadsheets, and those that are refused by name."""

import datetime
import gzip
import io
import pickle
import uuid
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

from ctp_engine import InputError, read_cohort
from ctp_engine.tables import to_csv

VISITS = pd.DataFrame({"id": [1.0, 1, 2, 2], "day": [0.0, 7, 0, 9], "crp": [1.5, np.nan, 3.0, 12.25]})


def assert_plain(source):
    pd.testing.assert_frame_equal(read_cohort(source).to_frame(), read_cohort(VISITS).to_frame())


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta, pyreadstat.write_xport])
def test_a_statistics_file_reads_with_its_labels_or_is_called_damaged(write, tmp_path):
    write(VISITS, tmp_path / "visits", column_labels=["", "", "C-reactive protein"])
    assert_plain(tmp_path / "visits")
    assert read_cohort(tmp_path / "visits").declared == {"crp": {"label": "C-reactive protein"}}
    with pytest.raises(InputError, match="damaged"):
        read_cohort((tmp_path / "visits").read_bytes()[:150])


def test_value_labels_become_levels_and_declared_codes_are_missing(tmp_path):
    labels = {
        "pain": {1: "none", 2: "mild", 3: "bad", 9: "Refused"},
        "smokes": {1: "Yes", 2: "No"},
        "vas": {0: "no", 10: "worst"},
    }
    table = VISITS.assign(pain=[3, 1, 9, 2], smokes=[1, 1, 2, 2], vas=[0, 10, 0, 0], status=[2, 2, 1, 1], end=10)
    labels["status"] = {1: "alive", 2: "dead"}
    pyreadstat.write_sav(table, tmp_path / "v.sav", variable_value_labels=labels, missing_ranges={"crp": [3.0]})
    cohort = read_cohort(tmp_path / "v.sav", end="end", status="status", events={"death": 2})
    assert cohort.declared == {"pain": {"levels": ["none", "mild", "bad"]}, "smokes": {"levels": ["No", "Yes"]}}
    assert cohort.visits["pain"].tolist() == ["bad", "none", np.nan, "mild"]
    assert cohort.visits["crp"].isna().tolist() == [False, True, True, False]
    assert cohort.endings.event.tolist() == [0, -1]
    assert "'crp' has 1 cell with a code that the file declares missing" in cohort.notes[0]


def test_an_ods_sheet_and_aligned_text():
    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        return (
            "<table:table-cell/>"
            if np.isnan(value)
            else f'<table:table-cell office:value-type="float" office:value="{value}"/>'
        )

    rows = "".join(
        f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in [VISITS.columns, *VISITS.to_numpy()]
    )
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml", f'<office:spreadsheet><table:table table:name="a">{rows}</table:table></office:spreadsheet>'
        )
    assert_plain(data.getvalue())
    assert_plain(
        b"Study 7\r\n  id day   crp\r\n   1   0   1.5 \r\n   1   7     .\r\n   2   0     3\r\n   2   9 12,25\r\n"
    )


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16), pa.binary()])
def test_a_parquet_files_ids_may_be_uuids_or_bytes(kind):
    id = uuid.UUID(int=2**128 - 7)
    pyarrow.parquet.write_table(
        pa.table({"id": pa.array([id.bytes] * 2, kind), "day": [0, 1], "x": [1, 2]}), data := io.BytesIO()
    )
    assert read_cohort(data.getvalue()).patients == (str(id) if kind == pa.uuid() else id.hex,)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gzip.compress(b"X\n\x00\x00\x00\x03\x00\x04"), "rds.*write.csv"),
        (gzip.compress(b"RDX3\nX\n"), "RData"),
        (pickle.dumps(VISITS), "pickle"),
        (b"SQLite format 3\x00", "SQLite"),
        (VISITS.to_json(orient="records").encode(), "JSON"),
        (VISITS.to_html().encode(), "HTML"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_known_format_is_refused_by_name(data, message):
    with pytest.raises(InputError, match=message):
        read_cohort(data)


def test_a_sheet_is_read_as_it_is_shown():
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["Patient", "Time", "Score", "Sum"])
    sheet.append(["no.", None, "0-120", "(mg)"])
    for id, hours in ((7, 0), (None, 26.5), (8, 0), (None, 2)):
        sheet.append([id, datetime.timedelta(hours=hours), 3, "=C3*2"])
    for id, time, *_ in sheet.iter_rows(min_row=3):
        id.number_format, time.number_format = '"P"000', "[h]:mm"
    sheet.merge_cells("A3:A4")
    book.save(data := io.BytesIO())
    cohort = read_cohort(data.getvalue())
    assert (cohort.patients, cohort.times.tolist(), cohort.time_unit) == (("P007", "P008"), [0, 26.5, 0, 2], "hours")
    assert cohort.declared == {"Sum": {"unit": "mg"}}
    assert "4 formulas without a stored value, the first in D3" in cohort.notes[0]


def test_our_own_csv_reads_back():
    table = VISITS.assign(**{"=grade": ["+++", "+", "a;=1+1", "'+"], "Aβ42": 1.0})
    found = read_cohort(to_csv(table).encode()).to_frame()
    assert list(found)[3:] == ["=grade", "Aβ42"]
    assert found["=grade"].tolist() == ["+++", "+", "a;=1+1", "'+"]
