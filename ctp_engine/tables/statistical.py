"""The files of SPSS, Stata and SAS, with their labels and their codes for a missing value."""

import io
from typing import Any

import pandas as pd

from ctp_engine.errors import InputError
from ctp_engine.tables import limits
from ctp_engine.text import counted

_READERS = {"SPSS": "read_sav", "Stata": "read_dta", "SAS": "read_sas7bdat", "SAS transport": "read_xport"}


def read_statistical(data: bytes, program: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The cells, and the fields of a `Table` that describe them."""
    import pyreadstat  # slow to import, and most tables are not of these programs

    read = getattr(pyreadstat, _READERS[program])
    options = {"user_missing": True} if program == "SPSS" else {}  # the others' codes are no numbers
    try:
        header = read(io.BytesIO(data), metadataonly=True)[1]
        limits.check_shape(header.number_rows or 0, header.number_columns)
        frame, header = read(io.BytesIO(data), dates_as_pandas_datetime=True, **options)
    except InputError:
        raise
    except pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError:
        raise InputError(f"The {program} file is damaged or incomplete. Export it again, or as CSV.") from None

    notes, labels = [], {name: dict(each) for name, each in header.variable_value_labels.items()}
    for name, ranges in header.missing_ranges.items():
        for each in ranges:
            codes = labels.get(name, {}).items()
            labels[name] = {code: label for code, label in codes if not each["lo"] <= code <= each["hi"]}
        is_code = pd.concat([frame[name].between(each["lo"], each["hi"]) for each in ranges], axis=1).any(axis=1)
        frame[name] = frame[name].mask(is_code)
        if count := int(is_code.sum()):
            notes.append(f"Column '{name}' has {counted(count, 'cell')} with a code that the file declares missing.")
    return frame, {
        "notes": tuple(notes),
        "described": {name: {"label": label} for name, label in header.column_names_to_labels.items() if label},
        "value_labels": {
            name: {float(code): label for code, label in each.items() if not isinstance(code, str)}
            for name, each in labels.items()
        },
    }
