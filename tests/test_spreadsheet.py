import pandas as pd

from ctp_engine.spreadsheet import to_csv


def test_formulas_become_text_and_numbers_stay_numbers():
    frame = pd.DataFrame({"patient": ["=1+1", "-7", " @x", None], "time": [1234567.25, -1e-5, 2, 3], "+a": -1 / 3})
    assert to_csv(frame).splitlines() == [
        "patient,time,'+a",
        "'=1+1,1234567.25,-0.333333",
        "-7,-1e-05,-0.333333",
        "' @x,2.0,-0.333333",
        ",3.0,-0.333333",
    ]
