"""From files to a table of typed cells: formats, headers, numbers, dates and layouts."""

from ctp_engine.tables.ambiguity import AmbiguousInput, UntimedVisits
from ctp_engine.tables.export import to_csv
from ctp_engine.tables.keys import suggest_keys
from ctp_engine.tables.limits import MAX_FILE_MEGABYTES
from ctp_engine.tables.settings import TableSettings
from ctp_engine.tables.sources import open_table
from ctp_engine.tables.table import Table
from ctp_engine.tables.words import days_in

__all__ = [
    "MAX_FILE_MEGABYTES",
    "AmbiguousInput",
    "Table",
    "TableSettings",
    "UntimedVisits",
    "days_in",
    "open_table",
    "suggest_keys",
    "to_csv",
]
