"""How large a table may be."""

from dataclasses import dataclass

from ctp_engine.errors import InputError


@dataclass(frozen=True)
class Limit:
    most: int
    what: str
    remedy: str

    def check(self, size: float, subject: str = "The table") -> None:
        if size > self.most:
            raise InputError(f"{subject} is too large: the limit is {self.most:,} {self.what}. {self.remedy}")


MEGABYTE = 1_000_000
_LESS = "Keep only the patients and columns that you need."
MAX_FILE_MEGABYTES = 500
FILE = Limit(MAX_FILE_MEGABYTES, "MB, packed or unpacked", f"{_LESS} Parquet files are much smaller than CSV.")
WORKBOOK = Limit(250, "MB once unpacked", "Save the sheet as CSV.")
PACKING = Limit(100, "times its own size once unpacked", "Save the sheet as CSV.")
ROWS = Limit(10_000_000, "rows", _LESS)
COLUMNS = Limit(1_000, "columns", "Keep only the columns that you need.")
CELLS = Limit(120_000_000, "cells", _LESS)
VISITS = Limit(10_000, "visits per patient", "Average the visits over longer periods, or check the id column.")


def check_shape(rows: int, columns: int) -> None:
    ROWS.check(rows)
    COLUMNS.check(columns)
    CELLS.check(rows * columns)
