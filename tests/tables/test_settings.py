import math

import pytest

from ctp_engine import InputError, read_cohort
from ctp_engine.tables.settings import TableSettings

TEXT = """
id = "RID"
time = "month"
static = ["sex"]
missing = [-4]

[columns.MMSE]
label = "Mini-mental state"
unit = "points"
limits = [0, 30]
modifiable = false

[columns."a.b \\"c\\""]
limits = [0, inf]

[knowledge]
forbidden = [["MMSE", "tau"]]
"""
TABLE = b'RID,month,sex,MMSE,tau,"a.b ""c"""\n1,0,F,-4,2,3\n'


def test_a_settings_file_is_applied_and_arguments_win(tmp_path):
    (tmp_path / "settings.toml").write_text(TEXT, encoding="utf-8-sig")
    cohort = read_cohort(TABLE, settings=tmp_path / "settings.toml", static=["tau"])
    assert cohort.static == ("tau",)
    assert math.isnan(cohort.visits["MMSE"][0])
    assert cohort.declared["MMSE"]["label"] == "Mini-mental state"
    assert cohort.knowledge == {"forbidden": [["MMSE", "tau"]]}


def test_written_settings_read_back():
    settings = TableSettings.read(TEXT.encode())
    assert TableSettings.read(settings.to_toml().encode()) == settings
    assert settings.columns['a.b "c"']["limits"] == [0, math.inf]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("statik = []", "unknown key 'statik'.*Did you mean 'static'"),
        ("static = 3", "'static' must be a list of column names"),
        ("id = RID", "not valid TOML.*line 1"),
        ("columns.MMSE.limits = [30, 0]", "column 'MMSE', 'limits' must be the lowest and the highest"),
        ("columns.MMSE = 3", "Expected keys and values"),
        ("columns.MMES.unit = 'x'", "no column 'MMES'.*Did you mean 'MMSE'"),
        ("knowledge.required = ['a', 'b']", "'required' must be lists of column names"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(InputError, match=message):
        read_cohort(TABLE, settings=text.encode())
